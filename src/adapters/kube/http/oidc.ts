import type { OpenIDConnectAuth } from "@kubernetes/client-node/dist/oidc_auth.js";
import type { Issued } from "./exec-plugin.ts";
import type { Section } from "./kubeconfig-file.ts";

/** The one `auth-provider` that kubectl still has. Refreshed tokens are kept in memory. */
export function oidcProvider(provider: Section): () => Promise<Issued> {
  const name = provider.text("name");
  if (name !== "oidc") provider.refuse(`auth-provider "${name}" was removed from Kubernetes; use its exec plugin`);
  const user = { name, authProvider: { name, config: { ...provider.section("config")?.fields } } };
  let authenticator: OpenIDConnectAuth | undefined;

  return async () => {
    // This file alone, and only now: the package's index brings in the whole generated API.
    authenticator ??= new (await import("@kubernetes/client-node/dist/oidc_auth.js")).OpenIDConnectAuth();
    const headers: Record<string, string> = {};
    // Its errors can quote the token.
    await authenticator.applyAuthentication(user, { headers }).catch(() => undefined);
    const token = headers.Authorization?.replace(/^Bearer /, "");
    return { token: token ?? provider.refuse("the OIDC token is missing or could not be refreshed; log in again") };
  };
}
