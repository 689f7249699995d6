import { type ExecFileException, execFile } from "node:child_process";
import { type Fields, fields, parseFields } from "../../../core/facts/fields.ts";
import { decodeText } from "../../text-file.ts";
import { type ClientCertificate, checkClientCertificate } from "./certificates.ts";
import { displayUrl, type Endpoint } from "./endpoint.ts";
import type { Section } from "./kubeconfig-file.ts";

export interface Issued {
  readonly token?: string | undefined;
  readonly certificate?: ClientCertificate | undefined;
  readonly goodForMs?: number;
}

const TIMEOUT_SECONDS = 60;
const MAX_OUTPUT_MIB = 1;
const RENEW_EARLY_MS = 10_000;
/** A plugin that hands out nearly expired tokens must not be run for every request. */
const MIN_USE_MS = 1_000;

/**
 * Runs a kubeconfig's credential plugin. `ExecAuth` of @kubernetes/client-node sets no KUBERNETES_EXEC_INFO and no
 * time limit, runs the plugin for every request when its token has no expiry, and quotes bad output in errors.
 */
export function execPlugin(
  exec: Section,
  cluster: Section,
  endpoint: Endpoint,
  inheritedEnv: NodeJS.ProcessEnv,
): (signal: AbortSignal) => Promise<Issued> {
  const given = exec.text("command") ?? exec.refuse("exec has no command");
  const command = (/[\\/]/.test(given) && exec.path("command")) || given;
  const apiVersion = exec.text("apiVersion") ?? exec.refuse("exec has no apiVersion");
  if (exec.text("interactiveMode") === "Always") {
    exec.refuse(`credential plugin ${given} needs a terminal, which a controller lacks; use other credentials`);
  }
  const args = exec.texts("args");
  const spec = { interactive: false, ...(exec.flag("provideClusterInfo") && { cluster: describe(cluster, endpoint) }) };
  const env = {
    ...inheritedEnv,
    ...Object.fromEntries(exec.sections("env").map((each) => [each.text("name"), each.text("value") ?? ""])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: "ExecCredential", spec }),
  };
  const refuse = (problem: string): never => exec.refuse(`credential plugin ${given} ${problem}`);

  return async (signal) => {
    const output = await run(command, args, env, signal).catch((error) => refuse(explain(error)));
    const status = fields(parseFields(decodeText(output)).status);
    const text = (key: string): string | undefined => (typeof status[key] === "string" && status[key]) || undefined;
    const token = text("token");
    const certificate = checkClientCertificate(exec, text("clientCertificateData"), text("clientKeyData"));
    if (!token && !certificate) refuse("printed no ExecCredential with a token or certificate; run it by hand");
    const leftMs = Date.parse(text("expirationTimestamp") ?? "") - Date.now();
    const goodForMs = Number.isNaN(leftMs) ? Infinity : Math.max(leftMs - RENEW_EARLY_MS, MIN_USE_MS);
    return { token, certificate, goodForMs };
  };
}

function describe(cluster: Section, endpoint: Endpoint): Fields {
  const extension = cluster
    .sections("extensions")
    .find((each) => each.text("name") === "client.authentication.k8s.io/exec");
  return {
    server: displayUrl(endpoint.url),
    "tls-server-name": endpoint.serverName,
    "insecure-skip-tls-verify": endpoint.insecure,
    "certificate-authority-data": endpoint.ca && Buffer.from(endpoint.ca).toString("base64"),
    "proxy-url": cluster.text("proxy-url"),
    config: extension?.fields.extension,
  };
}

function run(command: string, args: string[], env: NodeJS.ProcessEnv, signal: AbortSignal): Promise<Buffer> {
  const limits = { timeout: TIMEOUT_SECONDS * 1000, maxBuffer: MAX_OUTPUT_MIB * 1024 * 1024 };
  return new Promise((resolve, reject) => {
    const options = { ...limits, env, signal, killSignal: "SIGKILL", encoding: "buffer" } as const;
    execFile(command, args, options, (error, stdout) => (error ? reject(error) : resolve(stdout))).stdin?.end();
  });
}

/** Neither the arguments nor anything that the plugin printed is repeated, as either may hold a secret. */
function explain({ code, killed, signal }: ExecFileException): string {
  if (code === "ENOENT") return "was not found; install it or put it on PATH";
  if (code === "EACCES") return "is not executable; check its permissions";
  if (code === "ERR_CHILD_PROCESS_STDIO_MAXBUFFER") return `printed more than ${MAX_OUTPUT_MIB} MiB; run it by hand`;
  if (killed) return `gave no answer in ${TIMEOUT_SECONDS}s; run it by hand to see what it waits for`;
  return `failed (${typeof code === "number" ? `exit code ${code}` : (code ?? signal)}); run it by hand to see why`;
}
