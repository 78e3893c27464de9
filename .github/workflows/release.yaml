# Publishes a release when a tag such as v1.2.3 is pushed. actionlint checks this file, but it has never been run.
name: Release

on:
  push:
    tags: ["v[0-9]+.[0-9]+.[0-9]+"]

permissions:
  contents: read

env:
  NODE_VERSION: "22"

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ env.NODE_VERSION }}
      - name: Check that the tag names the package's version
        run: test "$GITHUB_REF_NAME" = "v$(jq -r .version package.json)"
      # The tests install their programs from conda-forge.
      - uses: mamba-org/setup-micromamba@v2
      - run: .ci/run

  executable:
    strategy:
      matrix:
        include:
          - { platform: linux-x64, runner: ubuntu-24.04 }
          - { platform: linux-arm64, runner: ubuntu-24.04-arm }
          - { platform: darwin-x64, runner: macos-15-intel }
          - { platform: darwin-arm64, runner: macos-15 }
    runs-on: ${{ matrix.runner }}
    # Node does not support single executables on Intel Macs, so the release goes without that one if it fails.
    continue-on-error: ${{ matrix.platform == 'darwin-x64' }}
    timeout-minutes: 20
    env:
      PLATFORM: ${{ matrix.platform }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ env.NODE_VERSION }}
      - run: npm run package
      - name: Check that it works without Node
        run: env PATH= release/davit render -f examples/shop
      - name: Pack it with its licences
        run: tar -czf "davit-$GITHUB_REF_NAME-$PLATFORM.tar.gz" -C release davit LICENSE THIRD-PARTY-LICENSES SHA256SUMS
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.platform }}
          path: davit-*.tar.gz
          if-no-files-found: error

  package:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: ${{ env.NODE_VERSION }}
      - run: npm ci --ignore-scripts
      # npm refuses a package from a trusted publisher unless the package names the repository that built it.
      - run: npm pkg set repository.type=git "repository.url=git+$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git"
      - run: npm pack
      - uses: actions/upload-artifact@v4
        with:
          name: package
          path: davit-*.tgz
          if-no-files-found: error

  # Nothing is published before the tests have passed and the files have been built.
  image:
    needs: [test, executable, package]
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    permissions:
      contents: read
      packages: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: docker/setup-qemu-action@v3
      - uses: docker/setup-buildx-action@v3
      - name: Check that the image has its programs
        run: |
          docker buildx build --file Containerfile --load --tag davit .
          docker run --rm --entrypoint sh davit -ec \
            'davit --version; git --version; helm version; kustomize version; sops --version --disable-version-check'
      - uses: docker/login-action@v3
        with:
          registry: ghcr.io
          username: ${{ github.actor }}
          password: ${{ github.token }}
      - name: Push it
        run: >-
          docker buildx build --file Containerfile --platform linux/amd64,linux/arm64 --push
          --tag "ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}" .

  release:
    needs: image
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          merge-multiple: true
      - run: sha256sum davit-* > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --generate-notes davit-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}

  # Set the repository's variable PUBLISH_TO_NPM to true once npm has this workflow as the package's trusted publisher.
  npm:
    if: vars.PUBLISH_TO_NPM == 'true'
    needs: release
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      id-token: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          name: package
      # Trusted publishing needs npm 11.5, which comes with Node 24.
      - uses: actions/setup-node@v5
        with:
          node-version: "24"
      - run: npm publish ./davit-*.tgz
