import type { ParseBudget } from "../manifests/limits.js";
import { sourceTooLarge } from "../source/errors.js";
import { MAX_ENTRIES } from "../source/packed-tree.js";
import type { TreeLimits } from "../source/tree.js";

/** Describes where and for whom a render runs. What it renders is described by a `RenderInput`. */
export interface RenderEnvironment {
  readonly signal?: AbortSignal;
  readonly directories?: DirectoryRules;
  /** This is set when the input is a tenant's, and unset when it is the user's own. */
  readonly confinement?: Confinement;
  /** A confined render decrypts with these keys alone. */
  readonly keys?: SopsKeys;
  /**
   * With `none`, encrypted files stay as they are. With `flux`, those of a ConfigMap generator do, and the fields
   * that are not encrypted may have been edited. By default, every file is decrypted and checked as a whole.
   */
  readonly decryption?: "none" | "flux";
  /** Whether kustomize may fetch a base or a file from a URL. Default: only if the render is not confined. */
  readonly remoteBases?: boolean;
  /** All the files of one render share this, so that many small ones cannot add up to too much. */
  readonly parseBudget?: ParseBudget;
  /** Manifests are substituted only if this is set. */
  readonly variables?: Variables;
  /** This is called when there is an input to work on, so that the caller's requests can be under way meanwhile. */
  readonly onInput?: () => void;
}

export interface Variable {
  readonly value: string;
  /** It was decrypted or came from a Secret, so it stays hidden wherever it is used. */
  readonly isSecret?: boolean;
}

export type Variables = ReadonlyMap<string, Variable>;

/** Holds the texts of age identity files, and of armored PGP private keys. */
export interface SopsKeys {
  readonly age: readonly string[];
  readonly pgp: readonly string[];
}

export interface DirectoryRules {
  /** Files with these names are read although they lack a manifest's extension. */
  readonly extraFiles: readonly string[];
  /** A file with this name lists, in gitignore syntax, what to leave out of its directory. */
  readonly ignoreFile?: string;
}

/** A confined render reads nothing but its tree, gives programs only checked copies, and yields while it parses. */
export interface Confinement extends TreeLimits {
  /** Copies for programs are staged in this directory, whose path must contain no link. */
  readonly workDirectory: string;
  newBudget(): ReadBudget;
}

/** Counts the files and bytes that one input reads, because links can make a small tree expand to a huge one. */
export interface ReadBudget {
  spend(bytes?: number): void;
}

export function confine(limits: TreeLimits, workDirectory: string): Confinement {
  const maxBytes = limits.maxManifestBytes;
  const tooMany = `Its manifests span over ${MAX_ENTRIES} files and directories.`;
  const newBudget = (total = 0, entries = 0): ReadBudget => ({
    spend(bytes = 0) {
      total += bytes;
      if (total > maxBytes) throw sourceTooLarge(`Its manifests are over ${maxBytes} bytes.`);
      if (++entries > MAX_ENTRIES) throw sourceTooLarge(tooMany);
    },
  });
  return { ...limits, workDirectory, newBudget };
}
