// The one `auth-provider` that kubectl still has. `OpenIDConnectAuth` of @kubernetes/client-node cannot refresh: it hands
// its client a string for a URL, and uses neither the client's secret nor the provider's authority.

import { once } from "node:events";
import { readFileSync, rmSync, writeFileSync } from "node:fs";
import { type IncomingMessage, request } from "node:http";
import { text as readAll } from "node:stream/consumers";
import { type Fields, parseFields, text } from "../../../core/facts/fields.ts";
import { attempt } from "../../../util/attempt.ts";
import { readAuthority } from "./certificates.ts";
import { dial, reasonOf } from "./dial.ts";
import { displayUrl, isLoopback } from "./endpoint.ts";
import { type Issued, MIN_USE_MS, RENEW_EARLY_MS } from "./exec-plugin.ts";
import type { Section } from "./kubeconfig-file.ts";
import { chooseProxy } from "./proxy.ts";

const TIMEOUT_MS = 30_000;

type Tokens = Readonly<Record<"id-token" | "refresh-token", string>>;
interface Post {
  readonly form: Record<string, string>;
  readonly authorization?: string;
}
type Ask = (address: string, post?: Post) => Promise<{ readonly status: number; readonly body: Fields }>;

export function oidcProvider(provider: Section, env: NodeJS.ProcessEnv): (signal: AbortSignal) => Promise<Issued> {
  const name = provider.text("name");
  if (name !== "oidc") provider.refuse(`auth-provider "${name}" was removed from Kubernetes; use its exec plugin`);
  const config = provider.section("config") ?? provider.refuse("the OIDC provider has no config; log in again");
  let tokens: Tokens = {
    "id-token": config.text("id-token") ?? "",
    "refresh-token": config.text("refresh-token") ?? "",
  };

  return async (signal) => {
    if (leftMs(tokens["id-token"]) <= 0) {
      const spent = tokens;
      tokens = await refresh(config, spent["refresh-token"], asker(config, env, signal));
      writeBack(config.file, spent, tokens);
    }
    return { token: tokens["id-token"], goodForMs: Math.max(leftMs(tokens["id-token"]), MIN_USE_MS) };
  };
}

function leftMs(idToken: string): number {
  const { exp } = parseFields(Buffer.from(idToken.split(".")[1] ?? "", "base64url").toString());
  return (Number(exp) || 0) * 1_000 - RENEW_EARLY_MS - Date.now();
}

/** Nothing that the provider says is repeated, as it may quote a token. */
async function refresh(config: Section, refreshToken: string, ask: Ask): Promise<Tokens> {
  const refuse = (problem: string): never =>
    config.refuse(`the OIDC token is missing or has expired, and ${problem}; log in again`);
  const needed = (key: string): string => config.text(key) ?? refuse(`there is no ${key}`);
  if (refreshToken === "") refuse("there is no refresh-token");
  const [id, secret] = [needed("client-id"), config.text("client-secret") ?? ""];
  const discovery = await ask(`${needed("idp-issuer-url").replace(/\/$/, "")}/.well-known/openid-configuration`);
  const address = text(discovery.body.token_endpoint) || refuse("its issuer names no token endpoint");

  // Providers differ in where they take the client's secret, so kubectl tries a header and then the form.
  const form = { grant_type: "refresh_token", refresh_token: refreshToken };
  const login = Buffer.from([id, secret].map(encodeURIComponent).join(":")).toString("base64");
  let reply = await ask(address, { form, authorization: `Basic ${login}` });
  if (reply.status !== 200)
    reply = await ask(address, { form: { ...form, client_id: id, ...(secret && { client_secret: secret }) } });
  if (reply.status !== 200) refuse(`its issuer answered ${reply.status} to the refresh`);
  return {
    "id-token": text(reply.body.id_token) || refuse("its issuer's refresh gave no id_token"),
    "refresh-token": text(reply.body.refresh_token) || refreshToken,
  };
}

function asker(config: Section, env: NodeJS.ProcessEnv, closing: AbortSignal): Ask {
  const ca = readAuthority(config, "idp-certificate-authority");
  return async (address, post) => {
    const url = attempt(() => new URL(address));
    if (!url || !(url.protocol === "https:" || (url.protocol === "http:" && isLoopback(url))))
      return config.refuse("the OIDC issuer and its token endpoint must be https:// URLs");
    const endpoint = { url, ca, proxy: chooseProxy(url, config, env) };
    const headers = {
      host: url.host,
      ...(post && { "content-type": "application/x-www-form-urlencoded" }),
      ...(post?.authorization && { authorization: post.authorization }),
    };
    try {
      const socket = await dial(endpoint, { certificate: undefined, protocols: ["http/1.1"], signal: closing });
      const options = { method: post ? "POST" : "GET", path: url.pathname + url.search, headers, signal: closing };
      const sent = request({ ...options, createConnection: () => socket });
      sent.setTimeout(TIMEOUT_MS, () => sent.destroy(new Error("it gave no answer")));
      sent.on("error", () => undefined).end(post && String(new URLSearchParams(post.form)));
      const [response] = (await once(sent, "response")) as [IncomingMessage];
      return { status: response.statusCode ?? 0, body: parseFields(await readAll(response)) };
    } catch (error) {
      const reason = reasonOf(error).replace(/^the API server at \S+/, "it");
      return config.refuse(`cannot refresh the OIDC token at ${displayUrl(url)}: ${reason}`);
    }
  };
}

/**
 * A refresh can spend the old refresh token, and kubectl would be logged out without the new one. Only the values
 * change, under kubectl's own lock. If the file cannot be written, the tokens last as long as this process.
 */
function writeBack(file: string, spent: Tokens, fresh: Tokens): void {
  attempt(() => {
    writeFileSync(`${file}.lock`, "", { flag: "wx" });
    try {
      const contents = readFileSync(file, "latin1").replace(
        /\b(id-token|refresh-token)(["']?\s*:\s*["']?)([^\s"',}]+)/g,
        (whole, key: keyof Tokens, between: string, value: string) =>
          value === spent[key] && /^[\w.~+/=*!$-]+$/.test(fresh[key]) ? key + between + fresh[key] : whole,
      );
      writeFileSync(file, contents, "latin1");
    } finally {
      rmSync(`${file}.lock`);
    }
  });
}
