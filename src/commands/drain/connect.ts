// Where the command and the library both enter: it connects to a real cluster and runs the drain.

import { systemClock } from "../../adapters/clock.ts";
import type { ProviderSettings } from "../../adapters/providers.ts";
import { CLOUD_CHOICES, CLOUDS } from "../../core/evidence/clouds/names.ts";
import { UsageError } from "../../util/usage-error.ts";
import { withConnections } from "../shared/connect.ts";
import { warningsTo, withoutRepeats } from "../shared/output.ts";
import { DrainError, type DrainEvent, type DrainOptions, type DrainResult } from "./api.ts";
import { runDrain } from "./drain.ts";
import { requestOf } from "./request.ts";

/** Drains on a real cluster. It resolves with every node's result, drained or not. */
export async function drainCluster(
  options: DrainOptions,
  settings: ProviderSettings | undefined,
): Promise<DrainResult> {
  const request = requestOf(options);
  // An error from the caller's `onEvent` stops the drain, and is the one that is thrown.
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
  const warn = (message: string): void =>
    onEvent({ time: new Date().toISOString(), node: "", type: "warning", message });
  try {
    const result = await withConnections(async (connect) => {
      const api = await connect.cluster(options, "drain");
      await api.checkSetup();
      const provider = await connect.provider(settings, warningsTo(withoutRepeats(warn)));
      return runDrain(request, {
        clock: systemClock,
        random: Math.random,
        api,
        provider,
        address: connect.address(),
        signal: stop.signal,
        onEvent,
      });
    });
    if (thrown.length === 0) return result;
  } catch (error) {
    thrown.push(error instanceof UsageError ? new DrainError(error.message) : error);
  } finally {
    options.signal?.removeEventListener("abort", abort);
  }
  throw thrown[0];
}

export function hasSucceeded({ nodes }: DrainResult): boolean {
  return nodes.every(({ outcome }) => outcome === "drained" || outcome === "planned");
}

/** Rejects unless every node is drained, so that a caller who forgets to look cannot delete a machine too soon. */
export async function drainOrReject(options: DrainOptions): Promise<DrainResult> {
  const { cloud } = options;
  if (cloud && !(CLOUDS.includes(cloud.name) && typeof cloud.clusterId === "string" && cloud.clusterId !== "")) {
    throw new DrainError(`cloud must have a name, ${CLOUD_CHOICES}, and a clusterId`);
  }
  const result = await drainCluster(options, cloud && { kind: cloud.name, clusterId: cloud.clusterId });
  if (hasSucceeded(result)) return result;
  const failures = result.nodes.flatMap(({ node, errors }) =>
    errors.length > 0 ? `${node}: ${errors.join("; ")}` : [],
  );
  throw new DrainError(`not drained: ${failures.join("; ")}`, result);
}
