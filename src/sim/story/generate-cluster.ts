import { MINUTE, SECOND } from "../clock.ts";
import type { Dice } from "../dice.ts";
import { AWS, CEPH, GCE } from "../world/disk.ts";
import type { AppPlan, DriverPlan, Story, VolumePlan } from "./story.ts";

export type Cluster = Omit<Story, "seed" | "steps">;

const GENERIC = "disk.example.com";

/** Gives `fields` with that probability, to be spread into a plan. */
export function maybe<const Fields extends object>(dice: Dice, probability: number, fields: Fields): Partial<Fields> {
  return dice.chance(probability) ? fields : {};
}

export function generateCluster(dice: Dice): Cluster {
  const nodes = ["node-a", "node-b", "node-c", "node-d"].slice(0, dice.between(2, 4));
  const names = new Set(
    Array.from({ length: dice.between(1, 2) }, () => dice.pick([AWS, AWS, GCE, GCE, GENERIC, GENERIC, CEPH])),
  );
  const drivers = [...names].map((name) => generateDriver(dice, name));
  const volumes: VolumePlan[] = [];
  for (const name of ["data", "logs", "cache", "index", "media"].slice(0, dice.between(2, 5))) {
    volumes.push(generateVolume(dice, name, drivers, volumes));
  }
  const apps = ["db", "web", "queue", "batch"].slice(0, dice.between(2, 4)).map((name, index): AppPlan => {
    const own = volumes[index] ?? dice.pick(volumes);
    const chosen = new Set(dice.chance(0.4) ? [own, dice.pick(volumes)] : [own]);
    return { name, volumes: [...chosen].map((volume) => volume.name), ...maybe(dice, 0.4, { overlaps: true }) };
  });
  return {
    nodes,
    drivers,
    volumes,
    apps,
    ...maybe(dice, 0.3, { replicas: dice.pick([1, 2, 2]) }),
    ...generateTimer(dice),
    ...maybe(dice, 0.15, { maxCallsInFlight: dice.between(1, 2) }),
    ...maybe(dice, 0.1, { requestsPerSecond: 5 }),
    ...maybe(dice, 0.2, { pageSize: dice.between(1, 3) }),
    ...maybe(dice, 0.7, { kubeletMs: dice.pick([5, 20, 2 * SECOND, 10 * SECOND]) }),
    ...maybe(dice, 0.6, { evictAfterMs: 10 * SECOND }),
    ...maybe(dice, 0.3, { keepsErrorCodes: true }),
  };
}

function generateTimer(dice: Dice): Pick<Story, "forceDetachAfterMs"> {
  const forceDetachAfterMs = dice.pick([20 * SECOND, MINUTE, 6 * MINUTE]);
  return maybe(dice, 0.5, { forceDetachAfterMs });
}

function generateDriver(dice: Dice, name: string): DriverPlan {
  if (name === GENERIC && dice.chance(0.15)) {
    return dice.chance(0.3)
      ? { name, skips: "attach" }
      : { name, skips: "publish", ...maybe(dice, 0.3, { ownAttacher: true }) };
  }
  return {
    name,
    ...maybe(dice, 0.3, { ownAttacher: true }),
    ...maybe(dice, 0.4, { lists: true }),
    ...maybe(dice, 0.5, { secondAttach: dice.pick(["steal", "allow"] as const) }),
    ...maybe(dice, name === GCE ? 0.8 : 0.1, { namesNodes: true }),
    ...maybe(dice, name === GENERIC || name === CEPH ? 0.5 : 0, { needsSecret: true }),
    ...maybe(dice, 0.25, { abortsWhenBusy: true }),
    ...maybe(dice, 0.3, { needsMachine: true }),
    ...maybe(dice, 0.15, { attachLimit: dice.between(1, 2) }),
    ...maybe(dice, 0.7, { operationMs: dice.pick([2, 50, 5 * SECOND, 12 * SECOND]) }),
  };
}

function generateVolume(
  dice: Dice,
  name: string,
  drivers: readonly DriverPlan[],
  earlier: readonly VolumePlan[],
): VolumePlan {
  if (dice.chance(0.1)) {
    return { name, driver: dice.pick(["iscsi", "fc"]), ...maybe(dice, 0.2, { form: "inline" }) };
  }
  const twin = earlier.find(({ driver, form, sameDiskAs }) => [AWS, GENERIC].includes(driver) && !form && !sameDiskAs);
  if (twin && dice.chance(0.2)) {
    const inTree = maybe(dice, twin.driver === AWS ? 0.6 : 0, {
      form: twin.multiNode ? "in-tree" : dice.pick(["in-tree", "inline"] as const),
    });
    return { ...twin, name, sameDiskAs: twin.name, ...inTree };
  }
  const driver = dice.pick(drivers).name;
  const migrated = driver === AWS || driver === GCE ? (["in-tree", "in-tree", "inline"] as const) : [];
  if (dice.chance(0.45)) return { name, driver, form: dice.pick(["ephemeral", "late-claim", ...migrated] as const) };
  return { name, driver, ...maybe(dice, 0.3, { multiNode: true }) };
}
