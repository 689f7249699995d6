// `mooring drain`. It opens a display from view/, and then:
//   connect.ts     reaches the cluster, for the library too
//   drain.ts       cordons the nodes, and drains each
//   node-drain.ts  is the loop for one node, over the pods and volumes in state.ts. It uses
//     watch/  what the cluster and the provider show
//     plan/   which pods go, in which groups, and what stands in the way
//     evict/  asks pods to go, at a pace
//     wait/   follows volumes off the node, and pods to their replacements

import { UsageError } from "../../util/usage-error.ts";
import { Exit } from "../shared/exit.ts";
import { providerSettings } from "../shared/flags.ts";
import type { Io } from "../shared/output.ts";
import { DrainError, type DrainResult } from "./api.ts";
import { drainCluster, hasSucceeded } from "./connect.ts";
import type { DrainFlags } from "./flags.ts";
import { openDisplay } from "./view/display.ts";

const SIGNALS = ["SIGINT", "SIGTERM"] as const;

export async function drain(flags: DrainFlags, io: Io, nodes: readonly string[]): Promise<number> {
  const settings = providerSettings(flags);
  const options = { ...flags, nodes };
  const display = openDisplay(flags.output, options, io);
  const interruption = new AbortController();
  // A second signal finds no listener, and ends the process at once.
  const interrupt = (): void => {
    for (const signal of SIGNALS) process.off(signal, interrupt);
    interruption.abort();
  };
  for (const signal of SIGNALS) process.on(signal, interrupt);
  let result: DrainResult | undefined;
  try {
    result = await drainCluster({ ...options, signal: interruption.signal, onEvent: display.event }, settings);
    return hasSucceeded(result) ? Exit.ok : Exit.failed;
  } catch (error) {
    throw error instanceof DrainError ? new UsageError(error.message) : error;
  } finally {
    display.end(result);
  }
}
