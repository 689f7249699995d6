import { run } from "../../controller/process/run.ts";
import { AFTERMATH_MS } from "../checks/blind-spots.ts";
import type { Breach } from "../checks/breach.ts";
import { CallChecks } from "../checks/calls.ts";
import { DrainChecks } from "../checks/drain.ts";
import { judgeFenceRecords } from "../checks/fence.ts";
import { GuardChecks } from "../checks/guard.ts";
import { Judge } from "../checks/judge.ts";
import { Ledger } from "../checks/ledger.ts";
import { PowerOffChecks } from "../checks/power-off.ts";
import { SwitchoverChecks } from "../checks/switchover.ts";
import { WriteChecks } from "../checks/writes.ts";
import { Disturbances } from "../faults/disturbances.ts";
import { perform } from "../faults/perform.ts";
import { Fleet } from "../host/fleet.ts";
import type { Product } from "../host/process.ts";
import type { Role, Story } from "../story/story.ts";
import { Tally } from "../tally.ts";
import { World } from "../world/world.ts";
import { deployAgents } from "./agents.ts";
import { type DrainProduct, Drains } from "./drains.ts";
import { settle } from "./settle.ts";

export interface RunSettings {
  readonly traced?: boolean;
  readonly tally?: Tally;
  /** Stands in for the real product, such as a build with a bug planted in it. */
  readonly product?: Product;
  readonly drain?: DrainProduct;
}

export interface Outcome {
  readonly breach: Breach | undefined;
  /** As the run left it. */
  readonly world: World;
  readonly callsMade: Readonly<Record<Role, number>>;
}

/** Plays a story, checking safety at every step, then lets the faults end and checks liveness. One at a time. */
export async function runStory(story: Story, settings: RunSettings = {}): Promise<Outcome> {
  const world = new World(story, settings.tally ?? new Tally(), settings.traced ?? false);
  const disturbances = new Disturbances(world);
  const fleet = new Fleet(world, disturbances, settings.product ?? run);
  const ledger = new Ledger(world);
  const judge = new Judge(ledger);
  const calls = new (story.guard ? GuardChecks : story.switchover ? SwitchoverChecks : CallChecks)(ledger, judge);
  // With Kubernetes' own controller the ledger is still kept, but nobody promises that the rules hold.
  new WriteChecks(ledger, story.guard || story.switchover ? { find: () => {} } : judge, (name) => fleet.named(name));
  judgeFenceRecords(ledger, judge, (name) => fleet.named(name));

  const powerOffs = new PowerOffChecks(ledger, judge);
  const drainChecks = new DrainChecks(ledger, judge);
  const drains = new Drains(world, fleet, drainChecks, settings.drain);
  const hasDrain = story.steps.some((step) => step.do === "drain");

  const onError = (error: unknown): void => judge.find("crash", error instanceof Error ? `${error.stack}` : `${error}`);
  process.on("unhandledRejection", onError);
  try {
    world.populate(hasDrain ? drainChecks.beside(calls) : calls);
    fleet.start();
    if (story.agents) deployAgents(world, fleet);
    for (const step of story.steps) {
      world.clock.after(step.atMs, () =>
        step.do === "drain" ? drains.start(step) : perform(world, fleet, disturbances, step),
      );
    }
    await world.clock.advance(Math.max(0, ...story.steps.map(({ atMs }) => atMs)) + AFTERMATH_MS);
    disturbances.disarm();
    if (!judge.breach) await settle({ ledger, judge, fleet, calls, powerOffs });
  } catch (error) {
    onError(error);
  }
  // Node.js reports rejections only when the event loop turns, which it does not during a run.
  await new Promise((resolve) => setImmediate(resolve));
  process.off("unhandledRejection", onError);
  return { breach: judge.breach, world, callsMade: disturbances.callsMade };
}
