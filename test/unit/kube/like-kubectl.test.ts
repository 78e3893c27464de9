// Servers and logins that kubectl copes with. The real kubectl is asked first, and davit must get the same answer.
import { readFileSync } from "node:fs";
import { createSecureServer } from "node:http2";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { dump } from "js-yaml";
import { describe, expect, test } from "vitest";
import { connect } from "../../../src/index.js";
import { inTerminal } from "../../cluster/cli/helpers.js";
import { kubectl, succeed } from "../../support/commands.js";
import { tempDirectory, tempFile } from "../../support/files.js";
import { until } from "../../support/until.js";
import {
  answer,
  authority,
  base64,
  type Handler,
  kubeconfig,
  listen,
  mirror,
  open,
  openText,
  serve,
  status,
} from "./server.js";

async function askBoth(config: string, env: NodeJS.ProcessEnv = {}) {
  const expected = JSON.parse(await kubectl(["get", "--raw", "/version"], { kubeconfig: tempFile(config), env }));
  const cluster = await openText(config, { env: { ...process.env, ...env } });
  expect(await cluster.request("GET", "/version")).toEqual(expected);
  return expected;
}

const EMPTY_LIST = { kind: "SecretList", apiVersion: "v1", metadata: { resourceVersion: "1" }, items: [] };
const jane = authority.issue({ name: "jane" });
const login = { token: "abc", "client-certificate-data": base64(jane.cert), "client-key-data": base64(jane.key) };

describe.concurrent("the authority", async () => {
  const cwd = tempDirectory();
  async function issue(name: string, issuer: string | undefined, ...extensions: string[]) {
    const signer = issuer ? ` -CA ${issuer}.crt -CAkey ${issuer}.key` : "";
    const args = `req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=${name} -keyout ${name}.key${signer}`;
    const added = extensions.flatMap((extension) => ["-addext", extension]);
    await succeed("openssl", [...args.split(" "), "-out", `${name}.crt`, ...added], { cwd });
    return readFileSync(join(cwd, `${name}.crt`), "utf8");
  }
  const chain = {
    root: await issue("root", undefined),
    intermediate: await issue("intermediate", "root"),
    sibling: await issue("sibling", "root"),
    leaf: await issue("leaf", "intermediate", "basicConstraints=CA:FALSE", "subjectAltName=IP:127.0.0.1"),
  };
  const identity = { cert: chain.leaf + chain.intermediate, key: readFileSync(join(cwd, "leaf.key"), "utf8") };
  const trusting = async (name: keyof typeof chain, rest = {}) =>
    kubeconfig((await serve(mirror, { identity })).url, login, {
      "certificate-authority-data": base64(chain[name]),
      ...rest,
    });

  test.for(["root", "intermediate", "leaf"] as const)("may be the %s", async (name) => {
    expect(await askBoth(await trusting(name))).toMatchObject({ path: "/version" });
  });

  test("may follow a damaged certificate in its bundle", async () => {
    const bundle = `-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n${chain.root}`;
    const config = await trusting("root", { "certificate-authority-data": base64(bundle) });
    expect(await askBoth(config)).toMatchObject({ path: "/version" });
  });

  test.for([
    ["sibling", {}],
    ["leaf", { "tls-server-name": "other.test" }],
  ] as const)("is still checked: %s %j", async ([name, rest]) => {
    const config = await trusting(name, rest);
    await expect(askBoth(config)).rejects.toThrow("x509");
    await expect((await openText(config)).request("GET", "/")).rejects.toMatchObject({
      failure: { type: "certificate" },
    });
  });
});

test("an older cluster's RSA keys of 1024 bits work, for the server and for the client", async () => {
  const cwd = tempDirectory();
  const args = "req -x509 -newkey rsa:1024 -nodes -subj /CN=old -keyout key -addext subjectAltName=IP:127.0.0.1";
  const cert = await succeed("openssl", args.split(" "), { cwd });
  const key = readFileSync(join(cwd, "key"), "utf8");
  const { url } = await serve(mirror, { identity: { cert, key, ciphers: "DEFAULT:@SECLEVEL=1" } });
  const user = { "client-certificate-data": base64(cert), "client-key-data": base64(key) };
  const config = kubeconfig(url, user, { "certificate-authority-data": base64(cert) });
  expect(await askBoth(config)).toMatchObject({ certificate: "old" });
});

test("headers that are too large for a server without HTTP/1.1 fail only their own request", async () => {
  const identity = authority.issue({ name: "server", hosts: ["127.0.0.1"] });
  const warning = Array.from({ length: 1_500 }, (_, i) => `299 - "${i} ${"x".repeat(200)}"`);
  const server = createSecureServer({ ...identity, maxSendHeaderBlockLength: 1 << 20 }, (request, response) =>
    answer(response, {}, 200, request.url === "/large" ? { warning } : {}),
  );
  const cluster = await openText(kubeconfig(`https://127.0.0.1:${(await listen(server)).port}`), {}, { outageMs: 0 });
  await cluster.request("GET", "/");
  await expect(cluster.request("GET", "/large")).rejects.toMatchObject({ failure: { type: "unreachable" } });
  expect(await cluster.request("GET", "/")).toEqual({});
});

describe.concurrent.for(["h2", "http/1.1"] as const)("over %s", (protocol) => {
  test("a redirect on the same server keeps the credentials, the method and the body", async () => {
    const bodies: string[] = [];
    const { url } = await serve(
      async (request, response) => {
        const body = await text(request);
        if (!request.url.startsWith("/moved")) return answer(response, {}, 307, { location: `/moved${request.url}` });
        bodies.push(`${request.method} ${body}`);
        mirror(request, response);
      },
      { protocol },
    );
    const config = kubeconfig(url, login);
    expect(await askBoth(config)).toEqual({ path: "/moved/version", authorization: "Bearer abc", certificate: "jane" });
    await (await openText(config)).request("POST", "/", { a: 1 });
    expect(bodies.at(-1)).toBe('POST {"a":1}');
  });

  test.for([
    [150, 130],
    [1_500, 10],
    [1_500, 200],
  ])("all of %i warnings of %i bytes arrive", async ([count, bytes]) => {
    const texts = Array.from({ length: count }, (_, i) => `unknown field ${i} ${"x".repeat(bytes)}`);
    const warning = texts.map((words) => `299 - "${words}"`);
    const { url } = await serve((_, response) => answer(response, {}, 200, { warning }), { protocol });
    const config = kubeconfig(url, login);
    await askBoth(config);
    const warnings: string[] = [];
    await (await openText(config)).with({ onWarning: (words) => warnings.push(words) }).request("GET", "/");
    expect(warnings).toEqual(texts);
  });
});

describe.concurrent("a redirect", () => {
  async function redirecting(location: string, code = 307, user: object = login) {
    const { url } = await serve((_, response) => answer(response, {}, code, { location }));
    return openText(kubeconfig(url, user));
  }

  test("takes no credential to another server, and close ends that connection too", async () => {
    const other = await serve(mirror);
    const cluster = await redirecting(`${other.url}/there`, 302, { ...login, as: "joe" });
    expect(await cluster.request("GET", "/")).toEqual({ path: "/there", "impersonate-user": "joe" });
    await cluster.close();
    await until(() => other.sockets.size === 0);
  });

  test("to a server that wants a login names it, without the query", async () => {
    const other = await serve((_, response) => answer(response, status(401, "Unauthorized"), 401));
    const cluster = await redirecting(`${other.url}/?key=hunter2`);
    await expect(cluster.request("GET", "/")).rejects.toThrow(`redirects to ${other.url}, which wants credentials`);
  });

  test.for<[string, number, RegExp]>([
    ["/again", 307, /over 10 times/],
    ["/read", 302, /only 307 and 308/],
    ["PLAIN", 307, /has no TLS/],
    ["https://", 307, /other than an http/],
  ])("to %s with %i is refused", async ([location, code, message]) => {
    const plain = await serve(mirror, { protocol: "plain" });
    const cluster = await redirecting(location.replace("PLAIN", plain.url), code);
    await expect(cluster.request("POST", "/", {})).rejects.toThrow(message);
    expect(plain.counts.connections).toBe(0);
  });
});

describe.concurrent("an exec plugin", () => {
  const apiVersion = "client.authentication.k8s.io/v1";
  const credential = (status: object) => JSON.stringify({ apiVersion, kind: "ExecCredential", status }, null, "\t");
  const configFor = (url: string, script: string, rest = {}) => {
    const command = tempFile(`#!/bin/sh\n${script}`, "login");
    return kubeconfig(url, { exec: { apiVersion, command, interactiveMode: "Never", ...rest } });
  };

  test("is found on our PATH, and runs with its own", async () => {
    const bin = tempDirectory({ "test-login": `#!/bin/sh\nprintf '${credential({ token: "%s" })}' "$PATH"` });
    const own = tempDirectory({ "test-login": "#!/bin/sh\nexit 1" });
    const exec = { command: "test-login", env: [{ name: "PATH", value: own }] };
    const config = configFor((await serve(mirror)).url, "", exec);
    expect(await askBoth(config, { PATH: `${bin}:${process.env.PATH}` })).toMatchObject({
      authorization: `Bearer ${own}`,
    });
  });

  test.for(["", "\n---"])("may print YAML that ends with %j", async (end) => {
    const yaml = `apiVersion: ${apiVersion}\nkind: ExecCredential\nstatus:\n  token: abc\n  expirationTimestamp: 2099-01-01T00:00:00Z`;
    const config = configFor((await serve(mirror)).url, `echo '${yaml}${end}'`);
    expect(await askBoth(config)).toMatchObject({ authorization: "Bearer abc" });
  });

  test("may give a client certificate", async () => {
    const output = tempFile(credential({ clientCertificateData: jane.cert, clientKeyData: jane.key }));
    const config = configFor((await serve(mirror)).url, `cat ${output}`);
    expect(await askBoth(config)).toEqual({ path: "/version", certificate: "jane" });
  });

  test.for(["kubectl get --raw /", "davit list"])("prompts on the terminal of %s", async (line) => {
    const seen = new Set<unknown>();
    const { url } = await serve((request, response) => {
      seen.add(request.headers.authorization);
      answer(response, EMPTY_LIST);
    });
    const script = `case "$KUBERNETES_EXEC_INFO" in *'"interactive":true'*) ;; *) exit 1;; esac
printf 'Code: ' >&2; read code; printf '${credential({ token: "%s" })}' "$code"`;
    const config = tempFile(configFor(url, script, { interactiveMode: "Always" }));
    const terminal = await inTerminal(line, { kubeconfig: config });
    await terminal.printed("Code: ");
    terminal.child.stdin.write("123456\n");
    expect(await terminal.result).toMatchObject({ code: 0 });
    expect([...seen]).toEqual(["Bearer 123456"]);
  });

  test("has the terminal to itself, although a project reaches its clusters at once", async () => {
    const { url } = await serve((_, response) => answer(response, status(403, "Not here"), 403));
    const script = `mkdir prompting || echo Overlap >&2
printf 'Code %s: ' "$(echo >> runs; grep -c '' runs)" >&2; read code; rmdir prompting
printf '${credential({ token: "%s" })}' "$code"`;
    const config = JSON.parse(configFor(url, script, { interactiveMode: "IfAvailable" }));
    config.contexts.push({ ...config.contexts[0], name: "other" });
    const cwd = tempDirectory({
      "davit.yaml": `{ apiVersion: davit.dev/v1alpha1, kind: Project, name: shop,
        environments: { prod: { contexts: [main, other] } }, apps: { web: { files: [web.yaml] } } }`,
    });
    const terminal = await inTerminal("davit status -e prod", { kubeconfig: tempFile(JSON.stringify(config)), cwd });
    for (const prompt of ["Code 1: ", "Code 2: "]) {
      await terminal.printed(prompt);
      terminal.child.stdin.write("123456\n");
    }
    expect((await terminal.result).stdout).not.toContain("Overlap");
  });
});

describe.concurrent("an oidc auth-provider", () => {
  const jwt = (exp: number) => `e30.${Buffer.from(JSON.stringify({ exp })).toString("base64url")}.c2ln`;
  const [expired, fresh] = [jwt(1), jwt(4_000_000_000)];

  /** `grant` returns the issuer's tokens, or nothing to refuse. */
  async function withIssuer(
    grant: (form: URLSearchParams, login?: string) => object | undefined,
    api: Handler = mirror,
  ) {
    const issuer = await serve(async (request, response) => {
      if (request.url === "/realm/.well-known/openid-configuration")
        return answer(response, { token_endpoint: `${issuer.url}/token` });
      if (request.method === "GET")
        return answer(response, {}, 301, { location: request.url.replace("/renamed/", "/realm/") });
      const tokens = grant(new URLSearchParams(await text(request)), request.headers.authorization);
      answer(response, tokens ? { access_token: "unused", ...tokens } : { error: "hunter2" }, tokens ? 200 : 400);
    });
    const config = {
      "idp-issuer-url": `${issuer.url}/realm/`,
      "idp-certificate-authority-data": base64(authority.cert),
      "client-id": "cli",
      "client-secret": "s&cret",
      "id-token": expired,
      "refresh-token": "first",
    };
    return kubeconfig((await serve(api)).url, { "auth-provider": { name: "oidc", config } });
  }

  test.for<[string, (form: URLSearchParams, login?: string) => boolean]>([
    ["a header", (_, header) => header === `Basic ${base64("cli:s%26cret")}`],
    ["the form", (form) => form.get("client_id") === "cli" && form.get("client_secret") === "s&cret"],
  ])("refreshes an expired token at an issuer that wants the login in %s", async ([, accepts]) => {
    const config = await withIssuer((form, header) =>
      accepts(form, header) && form.get("refresh_token") === "first" ? { id_token: fresh } : undefined,
    );
    expect(await askBoth(config)).toMatchObject({ authorization: `Bearer ${fresh}` });
  });

  test("refreshes once for all requests, and then uses the new refresh token", async () => {
    const used: unknown[] = [];
    const config = await withIssuer(
      (form) => ({ id_token: used.push(form.get("refresh_token")) === 1 ? jwt(2) : fresh, refresh_token: "second" }),
      (request, response) => answer(response, {}, request.headers.authorization === `Bearer ${fresh}` ? 200 : 401),
    );
    const cluster = await open({ kubeconfigYaml: config });
    await Promise.all(Array.from({ length: 20 }, () => cluster.request("GET", "/")));
    expect(used).toEqual(["first", "second"]);
  });

  test("follows a redirect to the issuer's description", async () => {
    const config = (await withIssuer(() => ({ id_token: fresh }))).replace("/realm/", "/renamed/");
    expect(await askBoth(config)).toMatchObject({ authorization: `Bearer ${fresh}` });
  });

  describe("whose issuer accepts each refresh token once", () => {
    function singleUse(idToken = fresh) {
      let valid = "first";
      return (form: URLSearchParams) => {
        if (form.get("refresh_token") !== valid) return undefined;
        valid += "+";
        return { id_token: idToken, refresh_token: valid };
      };
    }
    const askKubectl = (file: string) => kubectl(["get", "--raw", "/version"], { kubeconfig: file });
    const asYaml = (config: string) => `# Ask before you edit this.\n${dump(JSON.parse(config))}`;

    test.for<[string, (config: string) => string]>([
      ["JSON", (config) => config],
      ["YAML", asYaml],
      ["YAML with a folded token", (config) => asYaml(config).replace(/^( +)(refresh-token:) /m, "$1$2 >-\n$1  ")],
    ])("leaves kubectl logged in, and changes only the tokens in %s", async ([, format]) => {
      const config = format(await withIssuer(singleUse(jwt(2))));
      const file = tempFile(config, "config");
      await (await open({ kubeconfig: file })).request("GET", "/");
      const unquoted = (content: string) => content.replaceAll('"', "");
      expect(unquoted(readFileSync(file, "utf8"))).toBe(
        unquoted(config)
          .replace(expired, jwt(2))
          .replace(/\bfirst\b/, "first+"),
      );
      expect(await askKubectl(file)).toContain(`Bearer ${jwt(2)}`);
    });

    test("serves two connections, as a project with two clusters has", async () => {
      const file = tempFile(await withIssuer(singleUse()), "config");
      const ask = async () => (await open({ kubeconfig: file })).request("GET", "/");
      const authorization = `Bearer ${fresh}`;
      expect(await Promise.all([ask(), ask()])).toMatchObject([{ authorization }, { authorization }]);
    });

    test("takes the tokens that kubectl got meanwhile", async () => {
      const file = tempFile(await withIssuer(singleUse(jwt(2))), "config");
      const cluster = await open({ kubeconfig: file });
      await askKubectl(file);
      expect(await cluster.request("GET", "/")).toMatchObject({ authorization: `Bearer ${jwt(2)}` });
    });

    test("keeps the new token if the connection closes while the issuer answers", async () => {
      let closed: Promise<void> | undefined;
      const config = await withIssuer(() => {
        closed = cluster.close();
        return { id_token: fresh, refresh_token: "second" };
      });
      const file = tempFile(config, "config");
      const cluster = await open({ kubeconfig: file });
      await expect(cluster.request("GET", "/")).rejects.toThrow("closed");
      await closed;
      expect(readFileSync(file, "utf8")).toContain('"refresh-token":"second"');
    });
  });

  test("reports a refusal without the issuer's words", async () => {
    const cluster = await openText(await withIssuer(() => undefined));
    await expect(cluster.request("GET", "/")).rejects.toMatchObject({
      failure: { type: "unauthorized" },
      message: 'The auth-provider "oidc" could not refresh its token: the issuer answered 400.',
    });
  });
});

test("await using closes a session", async () => {
  const server = await serve((_, response) => answer(response, EMPTY_LIST));
  {
    await using session = await connect({ kubeconfigYaml: kubeconfig(server.url) });
    expect(await session.list()).toEqual([]);
    expect(server.sockets.size).toBe(1);
  }
  await until(() => server.sockets.size === 0);
});
