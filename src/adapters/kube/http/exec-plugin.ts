import { type SpawnOptions, spawn } from "node:child_process";
import { type Fields, fields, parseFields } from "../../../core/facts/fields.ts";
import { attempt } from "../../../util/attempt.ts";
import { decodeText } from "../../text-file.ts";
import { type ClientCertificate, checkClientCertificate } from "./certificates.ts";
import { displayUrl, type Endpoint } from "./endpoint.ts";
import type { Section } from "./kubeconfig-file.ts";

export interface Issued {
  readonly token?: string | undefined;
  readonly certificate?: ClientCertificate | undefined;
  readonly goodForMs?: number;
}

/** The file descriptors through which a plugin reaches a person. Their input may come from elsewhere. */
export interface Terminal {
  readonly input: number | undefined;
  readonly output: number;
}

const TIMEOUT_SECONDS = 60;
/** As long as a device code usually lasts. */
const LOGIN_SECONDS = 900;
const MAX_OUTPUT_MIB = 1;
export const RENEW_EARLY_MS = 10_000;
/** A plugin that hands out nearly expired tokens must not be run for every request. */
export const MIN_USE_MS = 1_000;

/**
 * Runs a kubeconfig's credential plugin. `ExecAuth` of @kubernetes/client-node sets no KUBERNETES_EXEC_INFO and no
 * time limit, runs the plugin for every request when its token has no expiry, and quotes bad output in errors.
 */
export function execPlugin(
  exec: Section,
  cluster: Section,
  endpoint: Endpoint,
  inheritedEnv: NodeJS.ProcessEnv,
  terminal: Terminal | undefined,
): (signal: AbortSignal) => Promise<Issued> {
  const given = exec.text("command") ?? exec.refuse("exec has no command");
  const command = (/[\\/]/.test(given) && exec.path("command")) || given;
  const apiVersion = exec.text("apiVersion") ?? exec.refuse("exec has no apiVersion");
  const mode = exec.text("interactiveMode");
  const input = mode === "Never" ? undefined : terminal?.input;
  if (mode === "Always" && input === undefined) {
    exec.refuse(`credential plugin ${given} needs a terminal; run mooring at one, or use other credentials`);
  }
  // A prompt or a device code goes to standard error. So can a secret, which must stay out of logs.
  const stdio: SpawnOptions["stdio"] = [input ?? "ignore", "pipe", terminal?.output ?? "ignore"];
  const seconds = terminal ? LOGIN_SECONDS : TIMEOUT_SECONDS;
  const args = exec.texts("args");
  const spec = {
    interactive: input !== undefined,
    ...(exec.flag("provideClusterInfo") && { cluster: describe(cluster, endpoint) }),
  };
  const env = {
    ...inheritedEnv,
    ...Object.fromEntries(exec.sections("env").map((each) => [each.text("name"), each.text("value") ?? ""])),
    KUBERNETES_EXEC_INFO: JSON.stringify({ apiVersion, kind: "ExecCredential", spec }),
  };
  const refuse = (problem: string): never => exec.refuse(`credential plugin ${given} ${problem}`);

  return async (signal) => {
    const output = await run(command, args, { env, signal, stdio }, seconds).catch(({ message }) => refuse(message));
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

/** Its rejection repeats neither the arguments nor anything that the plugin printed, as either may hold a secret. */
function run(command: string, args: string[], options: SpawnOptions, seconds: number): Promise<Buffer> {
  return new Promise((resolve, reject) => {
    const child = attempt(() => spawn(command, args, { ...options, killSignal: "SIGKILL" }));
    if (!child) return reject(new Error("cannot be started; check its command, args and env"));
    const fail = (problem: string): void => {
      clearTimeout(timer);
      child.kill("SIGKILL");
      child.stdout?.destroy();
      reject(new Error(problem));
    };
    const giveUp = (): void => fail(`gave no answer in ${seconds}s; run it by hand to see what it waits for`);
    const timer = setTimeout(giveUp, seconds * 1_000);
    let output = Buffer.alloc(0);
    child.stdout?.on("data", (chunk: Buffer) => {
      output = Buffer.concat([output, chunk]);
      if (output.length > MAX_OUTPUT_MIB * 1024 * 1024) fail(`printed more than ${MAX_OUTPUT_MIB} MiB; run it by hand`);
    });
    child.on("error", ({ code }: NodeJS.ErrnoException) => fail(explain(code)));
    child.on("close", (code, signal) => {
      clearTimeout(timer);
      if (code === 0) resolve(output);
      else fail(explain(signal ?? `exit code ${code}`));
    });
  });
}

function explain(cause: string | undefined): string {
  if (cause === "ENOENT") return "was not found; install it or put it on PATH";
  if (cause === "EACCES") return "is not executable; check its permissions";
  return `failed (${cause}); run it by hand to see why`;
}
