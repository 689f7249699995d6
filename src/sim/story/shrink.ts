import type { Story } from "./story.ts";

const REQUIRED = new Set([
  "seed",
  "name",
  "driver",
  "atMs",
  "do",
  "on",
  "app",
  "node",
  "volume",
  "resource",
  "byMs",
  "switchover",
]);
const NEEDS_DURATION = new Set([
  "api-outage",
  "driver-outage",
  "partial-listings",
  "provider-outage",
  "slow-readings",
  "stale-power",
  "deny-detach",
  "pause-mooring",
  "ignore-node",
  "cordon-others",
]);

/**
 * Simplifies a story for as long as it goes on failing. fast-check can shrink only what its own generators made,
 * and these stories must stay the same for a seed whatever its version.
 */
export async function shrink(story: Story, stillFails: (story: Story) => Promise<boolean>): Promise<Story> {
  let best = story;
  for (let improved = true; improved; ) {
    improved = false;
    let candidates = simplerThan(best);
    for (let index = 0; index < candidates.length; index++) {
      const candidate = candidates[index] as Story;
      if (!isCoherent(candidate) || !(await stillFails(candidate))) continue;
      best = candidate;
      candidates = simplerThan(best);
      improved = true;
      index--;
    }
  }
  return best;
}

function simplerThan(story: Story): Story[] {
  const each = <Key extends "steps" | "apps" | "volumes" | "drivers" | "nodes">(
    key: Key,
    variants: (item: Story[Key][number]) => (Story[Key][number] | undefined)[],
  ): Story[] =>
    story[key].flatMap((item, index) =>
      variants(item).map((variant) => ({
        ...story,
        [key]: (story[key] as readonly unknown[]).toSpliced(index, 1, ...(variant ? [variant] : [])),
      })),
    );
  const remove = (): undefined[] => [undefined];
  return [
    ...story.apps.map(({ name }) => ({
      ...story,
      apps: story.apps.filter((app) => app.name !== name),
      steps: story.steps.filter((step) => !("app" in step) || step.app !== name),
    })),
    ...each("steps", remove),
    ...each("apps", (app) =>
      app.volumes.map((name) => ({ ...app, volumes: app.volumes.filter((other) => other !== name) })),
    ),
    ...each("volumes", remove),
    ...each("drivers", remove),
    ...each("nodes", remove),
    ...withoutOneOption(story),
    ...each("drivers", withoutOneOption),
    ...each("volumes", withoutOneOption),
    ...each("apps", withoutOneOption),
    ...each("steps", withoutOneOption),
    ...each("steps", (step) => rounder(step.atMs).map((atMs) => ({ ...step, atMs }))),
    ...each("steps", (step) =>
      "forMs" in step && step.forMs ? rounder(step.forMs).map((forMs) => ({ ...step, forMs })) : [],
    ),
  ];
}

function withoutOneOption<Plan extends object>(plan: Plan): Plan[] {
  const entries = Object.entries(plan);
  return entries
    .filter(([key, value]) => !REQUIRED.has(key) && !Array.isArray(value))
    .map(([dropped]) => Object.fromEntries(entries.filter(([key]) => key !== dropped)) as Plan);
}

function rounder(ms: number): number[] {
  return [1_000, 100].filter((unit) => ms % unit !== 0 && ms > unit).map((unit) => Math.round(ms / unit) * unit);
}

function isOverBy({ atMs, forMs }: { readonly atMs: number; readonly forMs?: number }, byMs: number): boolean {
  return forMs !== undefined && atMs + forMs <= byMs;
}

/** Whether everything that the story names is still in it, and describes a world that could exist. */
function isCoherent({ nodes, drivers, volumes, apps, steps, guard, provider, switchover }: Story): boolean {
  const volumeNamed = (name: string): Story["volumes"][number] | undefined =>
    volumes.find((volume) => volume.name === name);
  const hasDriver = (name: string): boolean => drivers.some((driver) => driver.name === name);
  return (
    nodes.length > 0 &&
    (provider === "cloud" || !drivers.some(({ native }) => native)) &&
    (!guard || drivers.every(({ ownAttacher, skips }) => ownAttacher || skips === "attach")) &&
    apps.every((app) => app.volumes.every(volumeNamed)) &&
    volumes.every(({ driver }) => driver === "iscsi" || driver === "fc" || hasDriver(driver)) &&
    volumes.every(
      ({ sameDiskAs, multiNode }) =>
        !sameDiskAs || (volumeNamed(sameDiskAs) && volumeNamed(sameDiskAs)?.multiNode === multiNode),
    ) &&
    (!switchover || steps.every((step) => step.do !== "taint-out-of-service" || isOverBy(step, switchover.atMs))) &&
    steps.every((step) => !("node" in step) || nodes.includes(step.node)) &&
    steps.every((step) => !NEEDS_DURATION.has(step.do) || "forMs" in step)
  );
}
