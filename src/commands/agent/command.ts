import { once } from "node:events";
import { systemClock } from "../../adapters/clock.ts";
import type { HttpTransport } from "../../adapters/kube/http/http-transport.ts";
import { LinuxHost } from "../../adapters/linux/linux-host.ts";
import { screenOf } from "../../util/screen.ts";
import { UsageError } from "../../util/usage-error.ts";
import { VERSION } from "../../util/version.ts";
import { withConnections } from "../shared/connect.ts";
import { Exit, VERDICT_EXITS } from "../shared/exit.ts";
import { DEFAULT_METRICS_PATH } from "../shared/flags.ts";
import { HttpEndpoint } from "../shared/http-endpoint.ts";
import { createLog } from "../shared/log.ts";
import { type Io, say, toJson } from "../shared/output.ts";
import { Agent, type AgentOptions, type AgentWorld } from "./agent.ts";
import type { AgentFlags } from "./flags.ts";
import { inspectOnce } from "./once.ts";
import { nodeReportAsText } from "./view.ts";

export function agent(flags: AgentFlags, io: Io): Promise<number> {
  const rateLimit = flags.kubeApiQps ? { perSecond: flags.kubeApiQps, burst: flags.kubeApiBurst } : undefined;
  const options = { ...flags, rateLimit };
  const host = new LinuxHost(flags.kubeletRoot);
  const world = { host, clock: systemClock, random: Math.random, log: createLog(flags.verbosity, io.err) };
  // Fails now if the machine's mounts cannot be read.
  host.look();
  return withConnections(async (connect) => {
    const connecting = connect.cluster(flags, "agent");
    if (!flags.once) return keepRunning(options, world, connecting);
    // Some stuck mounts show without a cluster, so a bad kubeconfig only goes into the report.
    const api = await connecting.catch((error) => {
      if (error instanceof UsageError) return error.message;
      throw error;
    });
    const report = await inspectOnce(options, { ...world, api, say: (progress) => say(io, progress) });
    if (flags.output === "json") io.out(`${toJson(report, 2)}\n`);
    else io.out(nodeReportAsText(report, screenOf(process.stdout, io.env)));
    return VERDICT_EXITS[report.verdict];
  });
}

async function keepRunning(
  options: AgentOptions & AgentFlags,
  world: Omit<AgentWorld, "api">,
  connecting: Promise<HttpTransport>,
): Promise<number> {
  const { log } = world;
  const stopped = Promise.race(["SIGTERM", "SIGINT"].map((signal) => once(process, signal)));
  const api = await connecting;
  const metrics = options.httpEndpoint ? new (await import("../shared/metrics.ts")).Metrics("agent") : undefined;
  const running = new Agent(options, {
    ...world,
    api,
    repaired: ({ code, action, error }) =>
      metrics?.repaired({ repair: code, action, result: error ? "failed" : "done" }),
  });
  const endpoint = metrics && new HttpEndpoint(metrics, DEFAULT_METRICS_PATH);
  endpoint?.observe({
    status: () => {
      const { isStalled, problems } = running.loop;
      return { phase: isStalled ? "ended" : "active", notReady: problems, leaseHealthy: true };
    },
    findings: () => running.loop.findings(),
    volumeCounts: () => [],
  });
  const httpEndpoint = options.httpEndpoint ? await endpoint?.listen(options.httpEndpoint) : undefined;
  log.info({ version: VERSION, mode: "agent", server: api.server, node: options.nodeName, httpEndpoint }, "starting");
  const denial = await Promise.race([running.run(), stopped.then(() => undefined)]);
  running.stop();
  endpoint?.close();
  if (denial === undefined) log.info({}, "stopped");
  else log.error({ reason: "misconfigured" }, denial);
  return denial === undefined ? Exit.ok : Exit.misconfigured;
}
