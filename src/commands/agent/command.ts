import { once } from "node:events";
import { systemClock } from "../../adapters/clock.ts";
import { HttpTransport } from "../../adapters/kube/http/http-transport.ts";
import { loadClusterAccess } from "../../adapters/kube/http/kubeconfig.ts";
import { SetupError } from "../../adapters/kube/http/setup-error.ts";
import { type Host, HostError } from "../../adapters/linux/host.ts";
import { LinuxHost } from "../../adapters/linux/linux-host.ts";
import type { Log } from "../../util/log.ts";
import { screenOf } from "../../util/screen.ts";
import { UsageError } from "../../util/usage-error.ts";
import { VERSION } from "../../util/version.ts";
import { DEFAULT_METRICS_PATH } from "../serve/flags.ts";
import { Exit, VERDICT_EXITS } from "../shared/exit.ts";
import { HttpEndpoint } from "../shared/http-endpoint.ts";
import { toJson } from "../shared/json.ts";
import { createLog } from "../shared/log.ts";
import type { Streams } from "../shared/looking.ts";
import { Agent, type AgentOptions } from "./agent.ts";
import type { AgentFlags } from "./flags.ts";
import { inspectOnce } from "./once.ts";
import { nodeReportAsText } from "./view.ts";

export async function agent(flags: AgentFlags, streams: Streams): Promise<number> {
  const host = new LinuxHost(flags.kubeletRoot);
  const rateLimit = flags.kubeApiQps ? { perSecond: flags.kubeApiQps, burst: flags.kubeApiBurst } : undefined;
  const options = {
    nodeName: flags.nodeName,
    repair: flags.repair === true,
    rateLimit,
    pauseConfigMap: flags.pauseConfigmap,
  };
  const log = createLog(flags.v >= 4, streams.err);
  try {
    host.look();
    return await (flags.once ? lookOnce(options, flags, host, log, streams) : stay(options, flags, host, log));
  } catch (error) {
    throw error instanceof SetupError || error instanceof HostError ? new UsageError(error.message) : error;
  }
}

function connect({ kubeconfig, context }: AgentFlags): HttpTransport {
  const access = loadClusterAccess({ kubeconfig, context, env: process.env });
  return new HttpTransport(access, { userAgent: `mooring/${VERSION} (agent)` });
}

/** Some troubles show with no cluster at all. */
function connectOrExplain(flags: AgentFlags): HttpTransport | string {
  try {
    return connect(flags);
  } catch (error) {
    if (error instanceof SetupError) return error.message;
    throw error;
  }
}

async function lookOnce(
  options: AgentOptions,
  flags: AgentFlags,
  host: Host,
  log: Log,
  { out, err }: Streams,
): Promise<number> {
  const api = connectOrExplain(flags);
  const say = (progress: string): void => err(`mooring: ${progress}\n`);
  const report = await inspectOnce(options, { host, api, clock: systemClock, random: Math.random, log, say });
  if (flags.output === "json") out(`${toJson(report, 2, "")}\n`);
  else out(nodeReportAsText(report, screenOf(process.stdout, process.env)));
  return VERDICT_EXITS[report.verdict];
}

async function stay(options: AgentOptions, flags: AgentFlags, host: Host, log: Log): Promise<number> {
  const stopped = Promise.race(["SIGTERM", "SIGINT"].map((signal) => once(process, signal)));
  const api = connect(flags);
  const metrics = flags.httpEndpoint ? new (await import("../shared/metrics.ts")).Metrics("agent") : undefined;
  const running = new Agent(options, {
    host,
    api,
    clock: systemClock,
    random: Math.random,
    log,
    repaired: ({ code, action, error }) =>
      metrics?.repaired({ repair: code, action, result: error ? "failed" : "done" }),
  });
  const endpoint = metrics && new HttpEndpoint(metrics, DEFAULT_METRICS_PATH);
  endpoint?.observe({
    status: () => ({ phase: running.isStalled ? "ended" : "active", notReady: running.problems, leaseHealthy: true }),
    findings: () => running.findings(),
    volumeCounts: () => [],
  });
  const httpEndpoint = flags.httpEndpoint ? await endpoint?.listen(flags.httpEndpoint) : undefined;
  log.info({ version: VERSION, mode: "agent", server: api.server, node: options.nodeName, httpEndpoint }, "starting");
  const denial = await Promise.race([running.run(), stopped.then(() => undefined)]);
  running.stop();
  endpoint?.close();
  api.close();
  if (denial === undefined) log.info({}, "stopped");
  else log.error({ reason: "misconfigured" }, denial);
  return denial === undefined ? Exit.ok : Exit.misconfigured;
}
