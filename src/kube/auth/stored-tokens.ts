import { statSync, writeFileSync } from "node:fs";
import { EVENT_ID, getScalarValue, parseEvents, SCALAR_STYLE, type ScalarEvent } from "js-yaml";
import { mapAt, textAt } from "../../model/json.js";
import { type KubeconfigEntry, readKubeconfig, readKubeconfigText } from "../config/kubeconfig.js";

const KEYS = ["id-token", "refresh-token"] as const;

/** The tokens of an `oidc` auth-provider, by their keys in a kubeconfig. A missing one is empty. */
export type OidcTokens = Readonly<Record<(typeof KEYS)[number], string>>;

export function tokensOf(user: KubeconfigEntry): OidcTokens {
  const config = mapAt(user.fields, "auth-provider", "config");
  return { "id-token": textAt(config, "id-token") ?? "", "refresh-token": textAt(config, "refresh-token") ?? "" };
}

/** Returns the tokens that the user's file holds now, if it can be read again. A pipe cannot. */
export function readStoredTokens({ origin }: KubeconfigEntry): OidcTokens | undefined {
  try {
    if (!origin || !statSync(origin.path).isFile()) return undefined;
    const user = readKubeconfig([origin.path], { mustExist: true }).users.get(origin.name);
    return user && tokensOf(user);
  } catch {
    return undefined;
  }
}

/**
 * Replaces the tokens in the user's file, and keeps the rest of its text. As in kubectl, the file is written in place,
 * so that it keeps its owner and mode, and may be a link or a mount.
 */
export function storeTokens({ origin }: KubeconfigEntry, old: OidcTokens, fresh: OidcTokens): void {
  if (!origin) return;
  try {
    const text = readKubeconfigText(origin.path, true);
    const events = parseEvents(text, {});
    // Going backwards keeps the offsets of the earlier values true.
    const edited = events.reduceRight((result, value, index) => {
      const before = events[index - 1];
      if (before?.type !== EVENT_ID.SCALAR || value.type !== EVENT_ID.SCALAR) return result;
      const key = KEYS.find((each) => each === getScalarValue(text, before));
      const isOld = key && old[key] && getScalarValue(text, value) === old[key];
      return isOld ? replaceScalar(result, value, old[key], fresh[key]) : result;
    }, text);
    if (edited !== text) writeFileSync(origin.path, edited);
  } catch {
    // A read-only kubeconfig, as CI often has, must not fail a run that has its token.
  }
}

function replaceScalar(text: string, { style, valueStart, valueEnd }: ScalarEvent, old: string, fresh: string): string {
  const isBlock = style === SCALAR_STYLE.LITERAL_BLOCK || style === SCALAR_STYLE.FOLDED_BLOCK;
  const quote = isBlock || style === SCALAR_STYLE.PLAIN ? 0 : 1;
  const written = isBlock ? text.slice(valueStart, valueEnd).replace(old, () => fresh) : JSON.stringify(fresh);
  return text.slice(0, valueStart - quote) + written + text.slice(valueEnd + quote);
}
