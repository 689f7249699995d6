import { SECOND } from "../clock.ts";
import type { Dice } from "../dice.ts";
import { maybe } from "./generate-cluster.ts";
import type { Step, Story } from "./story.ts";

const SPOILS_LISTINGS: readonly Step["do"][] = [
  "provider-outage",
  "slow-readings",
  "stale-listing",
  "partial-listings",
  "driver-outage",
  "pause",
  "pause-after",
  "skew-clock",
];

/** Whether a listing may fail, lie, or be older than it seems. */
export function spoilsListings({ steps }: Story): boolean {
  return steps.some((step) => SPOILS_LISTINGS.includes(step.do));
}

/** Gives some stories a disk that is shared for reading, one that another cluster has, or a restore of etcd. */
export function maybeSecondWriters(dice: Dice, story: Story): Story {
  const steps = [...story.steps, ...foreignHolder(dice.fork("holder"), story), ...restore(dice.fork("restore"), story)];
  return { ...withReaders(dice.fork("readers"), story), steps: steps.sort((one, other) => one.atMs - other.atMs) };
}

function withReaders(dice: Dice, story: Story): Story {
  const shared = story.volumes.find(({ driver, form }) => ["iscsi", "fc"].includes(driver) && !form);
  if (!shared || story.guard || !dice.chance(0.3)) return story;
  return {
    ...story,
    volumes: story.volumes.map((volume) => (volume === shared ? { ...volume, sharedForReading: true } : volume)),
    apps: story.apps.map((app) => ({
      ...app,
      volumes: dice.chance(0.7) ? [...new Set([...app.volumes, shared.name])] : app.volumes,
      ...maybe(dice, 0.65, { readOnly: true }),
    })),
  };
}

function foreignHolder(dice: Dice, story: Story): Step[] {
  const { volumes, drivers, nodes } = story;
  const listed = volumes.filter(({ driver, form }) => !form && drivers.find(({ name }) => name === driver)?.lists);
  if (listed.length === 0 || spoilsListings(story) || !dice.chance(0.12)) return [];
  return [{ atMs: 0, do: "attach-by-hand", volume: dice.pick(listed).name, node: dice.pick(nodes), spare: "untagged" }];
}

function restore(dice: Dice, { steps }: Story): Step[] {
  if (!dice.chance(0.05)) return [];
  const atMs = Math.max(SECOND, dice.pick(steps).atMs + dice.between(-10 * SECOND, 10 * SECOND));
  const revision = maybe(dice, 0.5, { revision: dice.pick(["overtaken", "compacted"] as const) });
  return [{ atMs, do: "restore-etcd", forMs: dice.between(SECOND, 20 * SECOND), ...revision }];
}
