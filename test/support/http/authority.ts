import { KeyObject, webcrypto } from "node:crypto";
import { isIP } from "node:net";
import * as x509 from "@peculiar/x509";

const ALGORITHM = { name: "ECDSA", namedCurve: "P-256", hash: "SHA-256" };
const DAY_MS = 86_400_000;

export interface Authority {
  readonly pem: string;
  issue(name: string, options?: { hosts?: string[]; expired?: boolean }): Promise<{ cert: string; key: string }>;
}

function newKeys(): Promise<webcrypto.CryptoKeyPair> {
  return webcrypto.subtle.generateKey(ALGORITHM, true, ["sign", "verify"]);
}

export async function newAuthority(): Promise<Authority> {
  const keys = await newKeys();
  const common = { signingAlgorithm: ALGORITHM, notBefore: new Date(Date.now() - 2 * DAY_MS) };
  const root = await x509.X509CertificateGenerator.createSelfSigned({
    ...common,
    name: "CN=test authority",
    keys,
    extensions: [new x509.BasicConstraintsExtension(true)],
  });
  return {
    pem: root.toString(),
    async issue(name, { hosts = ["127.0.0.1"], expired = false } = {}) {
      const own = await newKeys();
      const names = hosts.map((value) => ({ type: isIP(value) ? ("ip" as const) : ("dns" as const), value }));
      const certificate = await x509.X509CertificateGenerator.create({
        ...common,
        subject: `CN=${name}`,
        issuer: root.subject,
        notAfter: new Date(Date.now() + (expired ? -DAY_MS : DAY_MS)),
        publicKey: own.publicKey,
        signingKey: keys.privateKey,
        extensions: [new x509.SubjectAlternativeNameExtension(names)],
      });
      const key = KeyObject.from(own.privateKey).export({ type: "pkcs8", format: "pem" }).toString();
      return { cert: certificate.toString(), key };
    },
  };
}
