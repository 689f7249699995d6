import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { systemClock } from "../../adapters/clock.ts";
import { CsiAddressError, socketPath } from "../../adapters/csi/address.ts";
import { HttpTransport } from "../../adapters/kube/http/http-transport.ts";
import { loadClusterAccess } from "../../adapters/kube/http/kubeconfig.ts";
import { POD_LIST } from "../../adapters/kube/http/pod-list.ts";
import { SetupError } from "../../adapters/kube/http/setup-error.ts";
import { UNREAD } from "../../adapters/kube/unread.ts";
import type { StorageDriver } from "../../controller/ports/storage.ts";
import type { Telemetry } from "../../controller/ports/telemetry.ts";
import type { Ending } from "../../controller/process/options.ts";
import { run } from "../../controller/process/run.ts";
import type { Log } from "../../util/log.ts";
import { UsageError } from "../../util/usage-error.ts";
import { VERSION } from "../../util/version.ts";
import { Exit } from "../shared/exit.ts";
import { keepHeapSmall } from "../shared/heap.ts";
import { HttpEndpoint } from "../shared/http-endpoint.ts";
import { createLog, inBatches } from "../shared/log.ts";
import type { Metrics } from "../shared/metrics.ts";
import { openProvider } from "../shared/open-provider.ts";
import type { Settings } from "./settings.ts";

const EXIT_CODES: Readonly<Record<Ending["reason"], number>> = {
  stopped: Exit.ok,
  "lease-lost": Exit.failed,
  misconfigured: Exit.misconfigured,
};

/** A server or credential plugin that is slower than this is left to the retries of the run itself. */
const SETUP_CHECK_MS = 5_000;
const NO_TELEMETRY: Telemetry = { operation: () => {}, released: () => {} };

/** Runs `controller`, `attacher` or `guard` until it ends, and gives the exit code. */
export async function serve(settings: Settings, err: (text: string) => void): Promise<number> {
  const stopping = new AbortController();
  // A second signal changes nothing: a terminal and npm each send one for the same Ctrl-C.
  for (const signal of ["SIGTERM", "SIGINT"]) process.on(signal, () => stopping.abort());
  const lines = inBatches(err);
  // After a crash, the last lines are those that explain it.
  process.on("exit", lines.flush);
  try {
    return EXIT_CODES[await runUntilEnded(settings, createLog(settings.debug, lines.write), stopping.signal)];
  } catch (error) {
    throw error instanceof SetupError || error instanceof CsiAddressError ? new UsageError(error.message) : error;
  } finally {
    lines.flush();
  }
}

async function runUntilEnded(settings: Settings, log: Log, stopping: AbortSignal): Promise<Ending["reason"]> {
  const stopRequested = once(stopping, "abort");
  const { kubeconfig, context, http, run: options } = settings;
  const metrics = http && new (await import("../shared/metrics.ts")).Metrics(options.mode);
  const drivers = await openDrivers(settings, metrics);
  const provider = settings.provider && (await openProvider(settings.provider, log));
  if (settings.nativeAttach && provider?.native) drivers.push(provider.native);
  const api = new HttpTransport(loadClusterAccess({ kubeconfig, context, env: process.env }), {
    userAgent: `mooring/${VERSION} (${options.mode})`,
    unread: UNREAD,
    protobufLists: { pods: POD_LIST },
  });
  const endpoint = metrics && new HttpEndpoint(metrics, http.metricsPath);
  try {
    const httpEndpoint = http && (await endpoint?.listen(http.address));
    await Promise.race([api.checkSetup(), sleep(SETUP_CHECK_MS, undefined, { ref: false }), stopRequested]);
    if (stopping.aborted) return "stopped";

    log.info(
      { version: VERSION, mode: options.mode, server: api.server, provider: provider?.name, httpEndpoint },
      "starting",
    );
    keepHeapSmall();
    const telemetry = metrics ?? NO_TELEMETRY;
    const running = run(options, { clock: systemClock, random: Math.random, api, drivers, provider, log, telemetry });
    endpoint?.observe(running);
    stopRequested.then(() => running.stop());

    const ending = await running.ended;
    if (ending.reason === "stopped") log.info({}, "stopped");
    else log.error({ reason: ending.reason }, ending.message);
    return ending.reason;
  } finally {
    endpoint?.close();
    api.close();
    provider?.close();
  }
}

async function openDrivers({ csiAddresses, maxEntries }: Settings, metrics?: Metrics): Promise<StorageDriver[]> {
  const paths = csiAddresses.map(socketPath);
  const twice = paths.find((path, index) => paths.indexOf(path) !== index);
  if (twice !== undefined) throw new UsageError(`--csi-address names ${twice} twice; give each driver once`);
  if (paths.length === 0) return [];
  const { CsiDriver } = await import("../../adapters/csi/driver.ts");
  return csiAddresses.map(
    (address) => new CsiDriver(address, { maxEntries, onCall: (call) => metrics?.csiCall(call) }),
  );
}
