// When a story's faults may have kept something from the controller. A fault excuses nothing outside its own time.

import { MINUTE, SECOND } from "../clock.ts";
import type { Step, Story } from "../story/story.ts";
import type { World } from "../world/world.ts";

/** How long traps stay armed after a story's last step. */
export const AFTERMATH_MS = 30 * SECOND;
/** The longest time between two listings. */
export const SWEEP_MS = 35 * SECOND;
/** The longest that a fault lasts if its step does not say. */
const LONGEST_DEFAULT_MS = 45 * SECOND;
/** An election and the lists that follow it, or a reading that times out. */
const RECOVERY_MS = 45 * SECOND;
/** A watch that has died unseen takes longer to notice. */
const SILENT_WATCH_MS = 3 * MINUTE;

function endOf(step: Step, { steps }: Story): number {
  const lastStrikeMs = "on" in step ? Math.max(...steps.map(({ atMs }) => atMs)) + AFTERMATH_MS : step.atMs;
  const forMs = ("forMs" in step ? step.forMs : undefined) ?? LONGEST_DEFAULT_MS;
  if (step.do === "silence-watch") return lastStrikeMs + SILENT_WATCH_MS;
  // The last event to be delayed is as late as the fault was long.
  return lastStrikeMs + (step.do === "lag-watch" ? 2 * forMs : forMs) + RECOVERY_MS;
}

function overlaps(story: Story, matters: (step: Step) => boolean, fromMs: number, toMs: number): boolean {
  return story.steps.some((step) => matters(step) && step.atMs <= toMs && endOf(step, story) >= fromMs);
}

function hidesNews(step: Step): boolean {
  if ("of" in step && step.of !== undefined && step.of !== "controller") return false;
  if ("on" in step) return /^(crash|pause)-/.test(step.do) || (step.on !== "attach" && step.on !== "detach");
  return /^(crash|restart|pause|api-outage|restore-etcd)$|-watch$/.test(step.do);
}

/** The controller may have missed a change in this time, or forgotten one. With no end, it has to remember for good. */
export function mayMissNews(story: Story, fromMs: number, toMs = Number.POSITIVE_INFINITY): boolean {
  return overlaps(story, hidesNews, fromMs, toMs);
}

/** A crash at the request to stop a machine has no step of its own. */
export function isRecoveringFromStop({ story, hung, clock }: World): boolean {
  const crashedAtMs = story.powerOff?.mishap?.startsWith("crash") ? hung.firstRequestAtMs : undefined;
  return crashedAtMs !== undefined && clock.monotonicMs() <= crashedAtMs + RECOVERY_MS;
}

export function mayMissReadings(story: Story, fromMs: number, toMs: number): boolean {
  return overlaps(story, (step) => step.do === "provider-outage" || step.do === "slow-readings", fromMs, toMs);
}

export function listsPartially(story: Story, driver: string, fromMs: number, toMs = fromMs): boolean {
  return overlaps(story, (step) => step.do === "partial-listings" && step.driver === driver, fromMs, toMs);
}

/** A stale listing waits to be asked for, however long that takes. */
export function mayMissListings(story: Story, driver: string, fromMs: number, toMs: number): boolean {
  return (
    mayMissReadings(story, fromMs, toMs) ||
    listsPartially(story, driver, fromMs, toMs) ||
    story.steps.some((step) => step.do === "stale-listing" && step.driver === driver && step.atMs <= toMs)
  );
}
