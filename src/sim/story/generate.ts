import { MINUTE, SECOND } from "../clock.ts";
import { Dice } from "../dice.ts";
import { maybeAgents } from "./generate-agents.ts";
import { type Cluster, generateCluster, maybe } from "./generate-cluster.ts";
import { generateDrain } from "./generate-drain.ts";
import { maybeRealDrivers } from "./generate-drivers.ts";
import { FAULTS, type FaultMaker } from "./generate-faults.ts";
import { maybeImpostors } from "./generate-impostors.ts";
import { PLOTS } from "./generate-plots.ts";
import { maybePowerOff } from "./generate-power-off.ts";
import { equip, maybeNative, PROVIDER_FAULTS, PROVIDER_PLOTS } from "./generate-provider.ts";
import { maybeRestart } from "./generate-restarts.ts";
import { maybeCloudController } from "./generate-shutdowns.ts";
import { maybeSwitch } from "./generate-switch.ts";
import { maybeRestoredEvent, maybeWebhook } from "./generate-untidy.ts";
import { maybeSecondWriters } from "./generate-writers.ts";
import type { Step, Story, WorkloadAction } from "./story.ts";

const WORKLOAD_MS = 3 * MINUTE;

/** The story that a seed stands for. Each has its own few kinds of fault, so that rare ones get to meet. */
export function generateStory(seed: number): Story {
  const story = maybePowerOff(new Dice(seed).fork("power off"), generateWithoutPowerOff(seed));
  return maybeSwitch(new Dice(seed).fork("switchover"), story);
}

export function generateWithoutPowerOff(seed: number): Story {
  const story = maybeWebhook(
    new Dice(seed).fork("webhook"),
    maybeSecondWriters(
      new Dice(seed).fork("second writers"),
      maybeRealDrivers(new Dice(seed).fork("drivers"), generateBase(seed)),
    ),
  );
  const restored = maybeRestoredEvent(new Dice(seed).fork("restored event"), story);
  return maybeCloudController(new Dice(seed).fork("cloud controller"), restored);
}

function generateBase(seed: number): Story {
  const dice = new Dice(seed).fork("story");
  const plain = generateCluster(dice);
  const equipped = equip(dice.fork("equipment"), plain);
  const cluster = equipped ? maybeNative(dice.fork("native"), equipped) : plain;
  const workload = generateWorkload(dice, cluster);
  const share = dice.pick([0.08, 0.15, 0.3, 1]);
  const kinds = Object.values(FAULTS).filter(() => dice.chance(share));

  if (equipped) kinds.push(...Object.values(PROVIDER_FAULTS).filter(() => dice.chance(0.3)));

  const steps = [...workload];
  if (dice.chance(0.3)) steps.push(...generatePlot(dice, cluster, workload, PLOTS));
  if (equipped && dice.chance(0.8)) steps.push(...generatePlot(dice, cluster, workload, PROVIDER_PLOTS));
  for (let left = kinds.length && dice.between(1, 12); left > 0; left--) {
    steps.push(...placeFault(dice, cluster, dice.pick(kinds), steps));
  }
  steps.push(...generateDrain(dice.fork("drain"), steps));
  const story = { seed, ...cluster, steps: steps.sort((a, b) => a.atMs - b.atMs) };
  const troubled = maybeRestart(dice.fork("restarts"), maybeAgents(dice.fork("agents"), story));
  return maybeImpostors(dice.fork("impostors"), troubled);
}

function generatePlot(dice: Dice, cluster: Cluster, workload: readonly Step[], plots: typeof PLOTS): Step[] {
  const { atMs, app, node } = dice.pick(workload.filter((step) => step.do === "run"));
  const volume = cluster.volumes.find(
    ({ name }) => name === cluster.apps.find((plan) => plan.name === app)?.volumes[0],
  );
  const of = cluster.drivers.find(({ name }) => name === volume?.driver)?.ownAttacher ? "attacher" : "controller";
  const otherNode = dice.pick(cluster.nodes.filter((name) => name !== node));
  return dice.pick(plots)(dice, cluster, { atMs, app, node, otherNode, of });
}

/** Faults matter most while something is under way, so each is put near the start or end of an earlier step. */
function placeFault(dice: Dice, cluster: Cluster, make: FaultMaker, earlier: readonly Step[]): Step[] {
  const near = dice.pick(earlier);
  const anchorMs = near.atMs + ("forMs" in near && dice.chance(0.4) ? (near.forMs ?? 0) : 0);
  const atMs = Math.max(0, anchorMs + (dice.chance(0.5) ? -dice.spread(1, 5 * SECOND) : dice.spread(1, MINUTE)));
  const node = "node" in near && dice.chance(0.7) ? near.node : dice.pick(cluster.nodes);
  const fault: Step = { atMs, ...make(dice, cluster, node) };
  if (!("app" in near) || dice.chance(0.6)) return [fault];
  // People move pods that are in trouble, often by force, and sometimes back to where they were.
  const movedAtMs = Math.max(atMs, near.atMs) + dice.spread(100, MINUTE);
  const force = maybe(dice, 0.6, { force: true });
  return [fault, { atMs: movedAtMs, do: "run", app: near.app, node: dice.pick(cluster.nodes), ...force }];
}

function generateWorkload(dice: Dice, { apps, nodes }: Cluster): Step[] {
  const steps: Step[] = [];
  for (const { name: app } of apps) {
    let atMs = dice.between(SECOND, 10 * SECOND);
    steps.push({ atMs, do: "run", app, node: dice.pick(nodes) });
    for (let left = dice.between(0, 5); left > 0; left--) {
      atMs += dice.chance(0.5) ? dice.spread(5, 5 * SECOND) : dice.between(SECOND, WORKLOAD_MS / 3);
      const force = maybe(dice, 0.25, { force: true });
      const move: WorkloadAction = { do: "run", app, node: dice.pick(nodes), ...force };
      steps.push({
        atMs,
        ...dice.pick<WorkloadAction>([move, move, move, { do: "stop", app, ...force }, { do: "finish", app }]),
      });
    }
  }
  return steps;
}
