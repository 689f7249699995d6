import { createPrivateKey, X509Certificate } from "node:crypto";
import { attempt } from "../../../util/attempt.ts";
import { decodeText, readTextFile } from "../../text-file.ts";
import type { Section } from "./kubeconfig-file.ts";

export interface ClientCertificate {
  readonly cert: string;
  readonly key: string;
}

/** A kubeconfig gives PEM in `<key>-data`, as base64, or in the file that `<key>` names. */
function readPem(section: Section, key: string): string | undefined {
  const data = section.text(`${key}-data`);
  if (data !== undefined) return data.includes("-----BEGIN") ? data : decodeText(Buffer.from(data, "base64"));
  const path = section.path(key);
  return path && readTextFile(path, `${section.label}: ${key}`);
}

export function readAuthority(cluster: Section, key = "certificate-authority"): string | undefined {
  const pem = readPem(cluster, key);
  // Node.js takes any text as an authority, and then trusts nothing.
  if (pem !== undefined && !attempt(() => new X509Certificate(pem))) {
    cluster.refuse("its certificate authority is not a PEM certificate; copy it from the cluster again");
  }
  return pem;
}

export function readClientCertificate(user: Section): ClientCertificate | undefined {
  return checkClientCertificate(user, readPem(user, "client-certificate"), readPem(user, "client-key"));
}

export function checkClientCertificate(
  user: Section,
  cert: string | undefined,
  key: string | undefined,
): ClientCertificate | undefined {
  if (cert === undefined && key === undefined) return undefined;
  if (cert === undefined || key === undefined) return user.refuse("a client certificate and its key are both needed");
  const certificate =
    attempt(() => new X509Certificate(cert)) ?? user.refuse("the client certificate is not a PEM certificate");
  const privateKey =
    attempt(() => createPrivateKey({ key, passphrase: "" })) ??
    user.refuse("the client key is not a PEM private key without a passphrase");
  if (!certificate.checkPrivateKey(privateKey)) user.refuse("the client key does not belong to the client certificate");
  if (Date.parse(certificate.validTo) < Date.now()) {
    user.refuse(`the client certificate expired on ${certificate.validTo}; get a new one`);
  }
  return { cert, key };
}
