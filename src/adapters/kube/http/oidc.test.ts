import { readFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { expect, test } from "vitest";
import { authority, base64, folderWith, kubeconfigText, startServer } from "../../../../test/support/http/rig.ts";
import { loadClusterAccess } from "./kubeconfig.ts";

const jwt = (secondsLeft: number): string =>
  [{}, { exp: Math.floor(Date.now() / 1_000) + secondsLeft }, "signature"]
    .map((part) => Buffer.from(JSON.stringify(part)).toString("base64url"))
    .join(".");

/** A provider with its own authority, at which each refresh token works once. */
async function setUp(takesSecretIn: "header" | "form", refreshToken = "hunter2-first") {
  const fresh = jwt(3_600);
  let valid = "hunter2-first";
  const issuer = await startServer(
    async (request, response) => {
      if (request.url === "/.well-known/openid-configuration")
        return void response.end(JSON.stringify({ token_endpoint: `${issuer.url}/token` }));
      const form = new URLSearchParams(await text(request));
      const isClient =
        takesSecretIn === "header"
          ? request.headers.authorization === `Basic ${base64("kube:secret")}`
          : form.get("client_id") === "kube" && form.get("client_secret") === "secret";
      if (!isClient) return void response.writeHead(401).end('{"error":"invalid_client"}');
      if (form.get("refresh_token") !== valid) return void response.writeHead(400).end(`bad ${form}`);
      valid = "hunter2-second";
      response.end(JSON.stringify({ id_token: fresh, refresh_token: valid }));
    },
    { protocol: "https" },
  );
  const config = {
    "idp-issuer-url": `${issuer.url}/`,
    "idp-certificate-authority-data": base64(authority.pem),
    "client-id": "kube",
    "client-secret": "secret",
    "id-token": jwt(5),
    "refresh-token": refreshToken,
  };
  const before = kubeconfigText({ server: issuer.url }, { "auth-provider": { name: "oidc", config } });
  const kubeconfig = join(folderWith({ config: before }), "config");
  const logIn = () => loadClusterAccess({ kubeconfig, env: {} }).credentials.get();
  return { fresh, logIn, kubeconfig, after: before.replace(config["id-token"], fresh).replace("-first", "-second") };
}

test.each(["header", "form"] as const)("an expiring token is refreshed, with the secret in the %s", async (place) => {
  const { fresh, logIn, kubeconfig, after } = await setUp(place);
  expect((await logIn()).headers.authorization).toBe(`Bearer ${fresh}`);
  // The old refresh token is spent, so kubectl needs the new one.
  expect(readFileSync(kubeconfig, "utf8")).toBe(after);
});

test("a refusal gives the status, and no token", async () => {
  const { logIn } = await setUp("header", "hunter2-revoked");
  await expect(logIn()).rejects.toThrow(/^(?!.*hunter2).*answered 40\d.*log in again$/);
});
