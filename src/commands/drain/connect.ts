import { systemClock } from "../../adapters/clock.ts";
import { ProviderSetupError } from "../../adapters/cloud/outcome.ts";
import { HttpTransport } from "../../adapters/kube/http/http-transport.ts";
import { loadClusterAccess } from "../../adapters/kube/http/kubeconfig.ts";
import { SetupError } from "../../adapters/kube/http/setup-error.ts";
import { connectProvider, type ProviderSettings } from "../../adapters/providers.ts";
import { VERSION } from "../../util/version.ts";
import { runDrain, warningsTo } from "./drain.ts";
import { DrainError, type DrainEvent, type DrainResult } from "./events.ts";
import type { DrainOptions } from "./options.ts";
import { requestOf } from "./request.ts";

/** Drains on a real cluster. It resolves with every node's result, drained or not. */
export async function drainCluster(
  options: DrainOptions,
  settings: ProviderSettings | undefined,
): Promise<DrainResult> {
  const request = requestOf(options);
  const opened: { close(): void }[] = [];
  const thrown: unknown[] = [];
  const stop = new AbortController();
  const abort = (): void => stop.abort();
  const onEvent = (event: DrainEvent): void => {
    try {
      if (thrown.length === 0) options.onEvent?.(event);
    } catch (error) {
      thrown.push(error);
      abort();
    }
  };
  if (options.signal?.aborted) abort();
  options.signal?.addEventListener("abort", abort);
  opened.push({ close: () => options.signal?.removeEventListener("abort", abort) });
  try {
    const access = loadClusterAccess({ kubeconfig: options.kubeconfig, context: options.context, env: process.env });
    const api = new HttpTransport(access, { userAgent: `mooring/${VERSION} (drain)` });
    opened.push(api);
    await api.checkSetup();
    const log = warningsTo((message) =>
      onEvent({ time: new Date().toISOString(), node: "", type: "warning", message }),
    );
    const provider = settings && (await connectProvider(settings, log));
    if (provider) opened.push(provider);
    const result = await runDrain(request, {
      clock: systemClock,
      random: Math.random,
      api,
      provider,
      signal: stop.signal,
      onEvent,
    });
    if (thrown.length === 0) return result;
  } catch (error) {
    thrown.push(
      error instanceof SetupError || error instanceof ProviderSetupError ? new DrainError(error.message) : error,
    );
  } finally {
    for (const one of opened) one.close();
  }
  throw thrown[0];
}

export function hasSucceeded({ nodes }: DrainResult): boolean {
  return nodes.every(({ outcome }) => outcome === "drained" || outcome === "planned");
}

/** Rejects unless every node is drained, so that a caller who forgets to look cannot delete a machine too soon. */
export async function drainOrReject(options: DrainOptions): Promise<DrainResult> {
  const { cloud } = options;
  if (
    cloud &&
    !(["aws", "gce", "azure"].includes(cloud.name) && typeof cloud.clusterId === "string" && cloud.clusterId !== "")
  ) {
    throw new DrainError("cloud must have a name, aws, gce or azure, and a clusterId");
  }
  const result = await drainCluster(options, cloud && { kind: cloud.name, clusterId: cloud.clusterId });
  if (hasSucceeded(result)) return result;
  const failures = result.nodes.flatMap(({ node, errors }) =>
    errors.length > 0 ? `${node}: ${errors.join("; ")}` : [],
  );
  throw new DrainError(`not drained: ${failures.join("; ")}`, result);
}
