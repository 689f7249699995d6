// `agent --once`: one inspection. It publishes no report, since nobody would remove it later.

import { ApiClient } from "../../adapters/kube/client.ts";
import type { ApiTransport } from "../../adapters/kube/transport.ts";
import { hasOtherBoot } from "../../core/evidence/mounts.ts";
import { MOUNT_CODES } from "../../core/facts/mount-report.ts";
import { sleep } from "../../util/timers.ts";
import type { AgentOptions, AgentWorld } from "./agent.ts";
import { DesiredStateReader, UnreadError } from "./desired-state.ts";
import { type AgedFault, findingOf, type Inspection, Inspector, type NodeFinding } from "./inspector.ts";
import { type FixReport, Repairer } from "./repairer.ts";

/** Within one format version, fields are only ever added. */
export interface NodeReport {
  readonly formatVersion: 1;
  readonly verdict: "healthy" | "stuck" | "unknown";
  readonly node: string;
  readonly mounted: readonly string[];
  readonly unchecked: readonly string[];
  readonly repairs: readonly FixReport[];
  readonly findings: readonly NodeFinding[];
}

interface OnceWorld extends Omit<AgentWorld, "api"> {
  /** Or the reason why there is none. */
  readonly api: ApiTransport | string;
  readonly say: (progress: string) => void;
}

const SECOND_LOOK_MS = 5_000;
const MOST_FIXES = 1_000;

export async function inspectOnce(
  { nodeName, repair, rateLimit, pauseConfigMap }: AgentOptions,
  world: OnceWorld,
): Promise<NodeReport> {
  const { host, api, clock, random, log } = world;
  const unchecked = new Set(typeof api === "string" ? [api] : []);
  const client =
    typeof api === "string"
      ? undefined
      : new ApiClient({ transport: api, clock, random, rateLimit, mayWrite: () => false });
  const reader = client && new DesiredStateReader({ client, clock, random, log }, nodeName, () => undefined);
  const inspector = new Inspector(host, clock, nodeName);
  const { bootId } = inspector.inspect(undefined, undefined).state;
  const unread = (error: unknown): undefined => {
    if (!(error instanceof UnreadError)) throw error;
    unchecked.add(error.message);
  };
  const look = async (): Promise<Inspection> => {
    const desired = unchecked.size === 0 ? await reader?.fresh(inspector.questions).catch(unread) : undefined;
    const isOtherMachine = desired && hasOtherBoot(desired.node, bootId);
    if (isOtherMachine) unchecked.add(`Node ${nodeName} has another boot ID than this machine; check --node-name`);
    return isOtherMachine ? inspector.inspect(undefined, undefined) : inspector.inspect(desired?.node, desired);
  };

  await inspector.probe();
  let inspection = await look();
  if (inspection.faults.length > 0) {
    world.say(`something may only be in mid-change; looking again in ${SECOND_LOOK_MS / 1_000} s`);
    await sleep(clock, SECOND_LOOK_MS);
    inspection = await look();
  }
  const firstSeen = new Set(inspection.faults.filter(({ ageMs }) => ageMs > 0).map(({ key }) => key));
  const repairs: FixReport[] = [];
  // Removing one leftover mount can reveal the next, perhaps with another code.
  const isBegun = (volume: string): boolean => repairs.some((one) => one.volume === volume && one.action === "unmount");
  const lasting = (): readonly AgedFault[] =>
    inspection.faults.filter(({ key, volume }) => firstSeen.has(key) || isBegun(volume));
  const repairer = repair && reader && new Repairer({ pauseConfigMap, host, clock, reader, inspector });
  for (let made = -1; repairer && unchecked.size === 0 && made < repairs.length && made < MOST_FIXES; ) {
    made = repairs.length;
    for (const fault of lasting()) {
      const report = await repairer.repair(fault).catch(unread);
      if (report) repairs.push(report);
    }
    if (made < repairs.length) inspection = await look();
  }

  const findings = lasting()
    .map((fault) => findingOf(fault, nodeName))
    .sort((one, other) => MOUNT_CODES.indexOf(one.code) - MOUNT_CODES.indexOf(other.code));
  const { blindSpot } = inspection.state;
  if (blindSpot) unchecked.add(blindSpot);
  const verdict = findings.length > 0 ? "stuck" : unchecked.size > 0 ? "unknown" : "healthy";
  const { mounted } = inspection;
  return { formatVersion: 1, verdict, node: nodeName, mounted, unchecked: [...unchecked], repairs, findings };
}
