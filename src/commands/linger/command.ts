import { once } from "node:events";
import { systemClock } from "../../adapters/clock.ts";
import { ApiClient } from "../../adapters/kube/client.ts";
import { Timers } from "../../util/timers.ts";
import { withConnections } from "../shared/connect.ts";
import { Exit } from "../shared/exit.ts";
import { createLog } from "../shared/log.ts";
import type { Io } from "../shared/output.ts";
import type { LingerFlags } from "./flags.ts";
import { OwnPod } from "./own-pod.ts";

export function linger(flags: LingerFlags, io: Io): Promise<number> {
  const stopping = new AbortController();
  const stopRequested = once(stopping.signal, "abort");
  // A kubelet sends SIGTERM again when it restarts.
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => stopping.abort());
  const log = createLog(0, io.err);
  const clock = new Timers(systemClock);
  const withOwnPod = <Result>(use: (pod: OwnPod) => Promise<Result>): Promise<Result> =>
    withConnections(async (connect) => {
      const transport = await connect.cluster(flags, "linger");
      const client = new ApiClient({ transport, clock, random: Math.random });
      return use(new OwnPod(flags, { client, clock, log }));
    });

  const run = async (): Promise<number> => {
    // PID 1 loses a signal that comes before its handler is set, so the pod may have been evicted already.
    if (!(await withOwnPod((pod) => pod.isEvicted()))) {
      log.info({}, "waiting for a drain");
      // Signal handlers alone do not keep Node.js running.
      const idling = setInterval(() => undefined, 3_600_000);
      await stopRequested;
      clearInterval(idling);
    }
    log.info({}, await withOwnPod((pod) => pod.stay()));
    return Exit.ok;
  };
  return run().finally(() => clock.cancelAll());
}
