import { existsSync } from "node:fs";
import { isIPv6 } from "node:net";
import { delimiter, join, resolve } from "node:path";
import type { Address } from "../../../core/findings/address.ts";
import { someOf } from "../../../core/findings/text.ts";
import { attempt } from "../../../util/attempt.ts";
import { UsageError } from "../../../util/usage-error.ts";
import { readAuthority } from "./certificates.ts";
import { Credentials } from "./credentials.ts";
import { type Endpoint, isLoopback } from "./endpoint.ts";
import type { Terminal } from "./exec-plugin.ts";
import { readKubeconfigFile, Section } from "./kubeconfig-file.ts";
import { chooseProxy } from "./proxy.ts";
import { credentialLoader } from "./user.ts";

/** Where the kubelet puts a pod's `token`, `ca.crt` and `namespace`. */
export const SERVICE_ACCOUNT_FOLDER = "/var/run/secrets/kubernetes.io/serviceaccount";

interface AccessOptions {
  readonly kubeconfig?: string | undefined;
  readonly context?: string | undefined;
  readonly env: NodeJS.ProcessEnv;
  readonly terminal?: Terminal | undefined;
  readonly serviceAccountFolder?: string;
}

export interface ClusterAccess {
  readonly endpoint: Endpoint;
  readonly credentials: Credentials;
  /** What another program needs to make the same choice. */
  readonly address?: Address;
}

interface Selection {
  readonly context?: string;
  readonly cluster: Section;
  readonly user: Section | undefined;
}

/**
 * Finds the cluster as kubectl does, or throws `UsageError`.
 *
 * `KubeConfig` of @kubernetes/client-node cannot serve here: it ignores `tokenFile` and `as-groups`, lets the last
 * of several files win where kubectl takes the first, and falls back to localhost:8080.
 */
export function loadClusterAccess(options: AccessOptions): ClusterAccess {
  const files = kubeconfigFiles(options);
  const { context, cluster, user } = files.length > 0 ? select(files, options.context) : inCluster(options);
  const endpoint = endpointOf(cluster, options.env);
  // Like kubectl, it sends no credentials in the clear, except that it trusts this machine.
  const isPrivate = endpoint.url.protocol === "https:" || (isLoopback(endpoint.url) && !endpoint.proxy);
  const load = credentialLoader(isPrivate ? user : undefined, cluster, endpoint, options.env, options.terminal);
  return { endpoint, credentials: new Credentials(load), address: { context, ...namedFiles(files, options) } };
}

/** The default file is left out, so that a command also works for a colleague who has the same context. */
function namedFiles(files: readonly string[], { kubeconfig, env }: AccessOptions): Address {
  if (!kubeconfig && !env.KUBECONFIG) return {};
  const paths = files.map((path) => resolve(path));
  return paths.length > 1 ? { kubeconfigList: paths.join(delimiter) } : { kubeconfig: paths[0] };
}

function kubeconfigFiles({ kubeconfig, env }: AccessOptions): string[] {
  if (kubeconfig) return [kubeconfig];
  const listed = [...new Set(env.KUBECONFIG?.split(delimiter))].filter((path) => path !== "");
  if (listed.length > 0) {
    const present = listed.filter((path) => existsSync(path));
    // Going on to other credentials could mean acting on another cluster than the one that was meant.
    if (present.length === 0) throw new UsageError(`KUBECONFIG names no file that exists (${listed.join(", ")})`);
    return present;
  }
  const home = env.HOME || env.USERPROFILE;
  return home ? [join(home, ".kube", "config")].filter((path) => existsSync(path)) : [];
}

function select(files: readonly string[], chosenContext: string | undefined): Selection {
  const configs = files.map(readKubeconfigFile);
  const where = `kubeconfig ${files.join(", ")}`;

  const choices = (kind: "cluster" | "user" | "context"): string => {
    const names = [...new Set(configs.flatMap((config) => [...config.named(kind).keys()]))];
    return names.length === 0 ? `it has no ${kind}s at all` : `it has ${someOf(names, 10)}`;
  };
  const find = (kind: "cluster" | "user" | "context", name: string): Section => {
    const entry = configs.map((config) => config.named(kind).get(name)).find((each) => each !== undefined);
    if (entry === undefined) throw new UsageError(`${where} has no ${kind} "${name}"; ${choices(kind)}`);
    return entry;
  };

  if (configs.every((config) => config.named("context").size === 0)) {
    throw new UsageError(`${where} has no contexts; check that it is the right file`);
  }
  const name = chosenContext || configs.map((config) => config.text("current-context")).find(Boolean);
  if (!name) throw new UsageError(`${where} has no current-context; choose one with --context (${choices("context")})`);
  const context = find("context", name);
  const user = context.text("user");
  return {
    context: name,
    cluster: find("cluster", context.text("cluster") ?? context.refuse("it names no cluster")),
    user: user === undefined ? undefined : find("user", user),
  };
}

function inCluster({ context, env, serviceAccountFolder = SERVICE_ACCOUNT_FOLDER }: AccessOptions): Selection {
  const { KUBERNETES_SERVICE_HOST: host, KUBERNETES_SERVICE_PORT: port } = env;
  if (context) throw new UsageError(`there is no kubeconfig to find context "${context}" in; pass --kubeconfig`);
  if (!host || !port) {
    throw new UsageError("no cluster is configured; pass --kubeconfig, set KUBECONFIG, or run in a pod");
  }
  const tokenFile = join(serviceAccountFolder, "token");
  if (!existsSync(tokenFile)) {
    throw new UsageError(`this pod has no token at ${tokenFile}; set automountServiceAccountToken: true`);
  }
  const server = `https://${isIPv6(host) ? `[${host}]` : host}:${port}`;
  const label = "the pod's service account";
  return {
    cluster: new Section({ server, "certificate-authority": "ca.crt" }, label, tokenFile),
    user: new Section({ tokenFile: "token" }, label, tokenFile),
  };
}

function endpointOf(cluster: Section, env: NodeJS.ProcessEnv): Endpoint {
  const server = cluster.text("server")?.trim() ?? cluster.refuse("it has no server; add the API server's URL");
  const url = attempt(() => new URL(server.includes("://") ? server : `https://${server}`));
  if (url === undefined || !/^https?:$/.test(url.protocol)) return cluster.refuse("server is not an https:// URL");

  const insecure = cluster.flag("insecure-skip-tls-verify");
  const ca = readAuthority(cluster);
  if (insecure && ca) cluster.refuse("it has both insecure-skip-tls-verify and a certificate authority; remove one");
  return { url, ca, insecure, serverName: cluster.text("tls-server-name"), proxy: chooseProxy(url, cluster, env) };
}
