import { readTextFile } from "../../text-file.ts";
import { readClientCertificate } from "./certificates.ts";
import type { Credential, LoadCredential } from "./credentials.ts";
import type { Endpoint } from "./endpoint.ts";
import { execPlugin, type Issued, type Terminal } from "./exec-plugin.ts";
import type { Section } from "./kubeconfig-file.ts";
import { oidcProvider } from "./oidc.ts";

/** The kubelet replaces a pod's token minutes before it expires. */
const REREAD_MS = 60_000;

/** Turns a kubeconfig's user into a source of credentials. Throws `UsageError` for what can be seen at once. */
export function credentialLoader(
  user: Section | undefined,
  cluster: Section,
  endpoint: Endpoint,
  env: NodeJS.ProcessEnv,
  terminal: Terminal | undefined,
): LoadCredential {
  if (user === undefined) return async () => ({ headers: {}, goodForMs: Infinity });
  const impersonation = impersonationHeaders(user);

  const assemble = (issued: Issued): Credential => {
    const authorization = issued.token === undefined ? storedAuthorization(user) : bearer(user, issued.token);
    return {
      headers: { ...impersonation, ...(authorization && { authorization }) },
      certificate: issued.certificate ?? readClientCertificate(user),
      goodForMs: issued.goodForMs ?? REREAD_MS,
    };
  };

  const stored = assemble({});
  const exec = user.section("exec");
  const provider = user.section("auth-provider");
  // As in kubectl, a token or password that is written down wins over any plugin, and a certificate over `exec`.
  if (stored.headers.authorization === undefined) {
    const issue =
      exec && !stored.certificate
        ? execPlugin(exec, cluster, endpoint, env, terminal)
        : provider && oidcProvider(provider, env);
    if (issue) return async (signal) => assemble(await issue(signal));
  }
  return async () => assemble({});
}

function storedAuthorization(user: Section): string | undefined {
  const tokenFile = user.path("tokenFile");
  const token = tokenFile ? readTextFile(tokenFile, `${user.label}: token file`) : user.text("token");
  if (token !== undefined) return bearer(user, token);
  const username = user.text("username");
  return username && `Basic ${Buffer.from(`${username}:${user.text("password") ?? ""}`).toString("base64")}`;
}

function bearer(user: Section, token: string): string {
  const trimmed = token.trim();
  if (!/^[!-~]+$/.test(trimmed)) user.refuse("the token is empty, or has a space, line break or non-ASCII character");
  return `Bearer ${trimmed}`;
}

function impersonationHeaders(user: Section): Record<string, string[]> {
  const extras = user.section("as-user-extra");
  const wanted: [string, (string | undefined)[]][] = [
    ["user", [user.text("as")]],
    ["uid", [user.text("as-uid")]],
    ["group", user.texts("as-groups")],
    ...Object.keys(extras?.fields ?? {}).map((key): [string, string[]] => [
      `extra-${escapeHeaderName(key)}`,
      extras?.texts(key) ?? [],
    ]),
  ];
  const headers: Record<string, string[]> = {};
  for (const [name, candidates] of wanted) {
    const values = candidates.filter((value) => value !== undefined);
    if (values.some((value) => /\p{Cc}/u.test(value))) user.refuse("a name to impersonate has a control character");
    // Node.js writes one byte for each character of a header, and the server reads UTF-8.
    if (values.length > 0)
      headers[`impersonate-${name}`] = values.map((value) => Buffer.from(value).toString("latin1"));
  }
  if (Object.keys(headers).length > 0 && !headers["impersonate-user"]) {
    user.refuse("as-groups, as-uid and as-user-extra need a user to impersonate; add `as`");
  }
  return headers;
}

function escapeHeaderName(key: string): string {
  return key.replace(/[^a-z0-9._-]/gu, (character) => Buffer.from(character).toString("hex").replace(/../g, "%$&"));
}
