import { MINUTE, SECOND } from "../clock.ts";
import type { Dice } from "../dice.ts";
import { cloudDriverOf } from "../world/cloud.ts";
import { AWS } from "../world/disk.ts";
import { type Cluster, maybe } from "./generate-cluster.ts";
import { awhile, type FaultMaker, onNode, pickVolume } from "./generate-faults.ts";
import type { Cast } from "./generate-plots.ts";
import type { ProviderEraFault, Step } from "./story.ts";

/** No pod uses it, so it is free to be made an orphan at any time. */
const IDLE_VOLUME = "archive";

const oftenIdle = (dice: Dice, cluster: Cluster): string =>
  dice.chance(0.6) ? IDLE_VOLUME : pickVolume(dice, cluster);

/** Gives some clusters a provider, a guard or both. The rest are spared the cost of kubelets' Leases. */
export function equip(dice: Dice, cluster: Cluster): Cluster | undefined {
  const draw = dice.next();
  if (draw >= 0.3) return undefined;
  const isGuarded = draw < 0.1;
  // Without a cloud's disks, the simulated provider knows machines by name, and only a fence agent really does that.
  const cloud = cloudDriverOf({ provider: "cloud", drivers: cluster.drivers }) ? "cloud" : "power";
  return {
    ...cluster,
    volumes: [...cluster.volumes, { name: IDLE_VOLUME, driver: cluster.drivers[0]?.name ?? "iscsi" }],
    ...maybe(dice, isGuarded ? 0.85 : 0.95, { provider: dice.pick([cloud, cloud, cloud, "power"] as const) }),
    ...maybe(dice, 0.1, { uncovered: dice.pick(cluster.nodes) }),
    ...maybe(dice, 0.4, { freeOrphans: true }),
    ...maybe(dice, 0.3, { maxFailoversPerMinute: 1 }),
    ...(isGuarded && {
      guard: dice.chance(0.1) ? "dry-run" : "acting",
      drivers: cluster.drivers.map((driver) => (driver.skips === "attach" ? driver : { ...driver, ownAttacher: true })),
    }),
  };
}

/** Has the controller attach EBS volumes by itself, where it has the cloud to do so. */
export function maybeNative(dice: Dice, cluster: Cluster): Cluster {
  const [first, ...others] = cluster.drivers;
  if (first?.name !== AWS || cluster.provider !== "cloud" || cluster.guard || !dice.chance(0.7)) return cluster;
  const { name, attachLimit, operationMs } = first;
  const limits = { ...(attachLimit && { attachLimit }), ...(operationMs && { operationMs }) };
  return { ...cluster, drivers: [{ name, native: true, ...limits }, ...others] };
}

const lasting =
  (effect: "provider-outage" | "slow-readings" | "stale-power" | "deny-detach"): FaultMaker =>
  (dice) => ({
    do: effect,
    forMs: 5 * SECOND + awhile(dice),
  });

/** The faults that only a cluster from `equip` meets. */
export const PROVIDER_FAULTS: Readonly<Record<ProviderEraFault, FaultMaker>> = {
  "provider-outage": lasting("provider-outage"),
  "slow-readings": lasting("slow-readings"),
  "stale-power": lasting("stale-power"),
  "deny-detach": lasting("deny-detach"),
  hibernate: onNode("hibernate"),
  hang: onNode("hang"),
  vanish: (_dice, _cluster, node) => ({ do: "vanish", node }),
  "attach-by-hand": (dice, cluster, node) => ({
    do: "attach-by-hand",
    volume: oftenIdle(dice, cluster),
    node,
    ...maybe(dice, 0.4, { mounted: true }),
    ...maybe(dice, 0.25, { spare: dice.pick(["running", "stopped", "untagged"] as const) }),
  }),
  "leave-attachment": (dice, cluster, node) => ({ do: "leave-attachment", volume: oftenIdle(dice, cluster), node }),
};

export const PROVIDER_PLOTS: readonly ((dice: Dice, cluster: Cluster, cast: Cast) => Step[])[] = [
  function machineGoesDown(dice, cluster, { atMs, node }): Step[] {
    const make = onNode(dice.pick(["power-off", "power-off", "hibernate", "partition"] as const));
    const downAtMs = atMs + dice.spread(100, MINUTE);
    const fault = dice.chance(0.3)
      ? ({ do: dice.pick(["terminate", "vanish"] as const), node } as const)
      : make(dice, cluster, node);
    const deletion: Step[] = dice.chance(0.3)
      ? [{ atMs: downAtMs + dice.spread(100, MINUTE), do: "delete-node", node }]
      : [];
    return [{ atMs: downAtMs, ...fault }, ...deletion];
  },

  function machineRestartsDuringFailover(dice, _cluster, { atMs, node }): Step[] {
    const downAtMs = atMs + dice.between(15 * SECOND, MINUTE);
    const forMs = dice.between(5 * SECOND, 20 * SECOND);
    const on = dice.pick([
      "patch nodes",
      "delete pods",
      "patch nodes/status",
      "delete volumeattachments",
      "get leases",
    ] as const);
    const hitch = dice.pick(["pause-after", "pause-after", "land-late", "crash-after", "fail"] as const);
    return [
      { atMs: downAtMs, do: "power-off", node, forMs },
      { atMs: downAtMs, do: hitch, on, forMs: dice.between(5 * SECOND, 40 * SECOND) },
      { atMs: downAtMs + forMs, do: dice.pick(["stale-power", "slow-readings"] as const), forMs: 20 * SECOND },
      {
        atMs: downAtMs + forMs,
        do: dice.pick(["lag-watch", "silence-watch"] as const),
        resource: "leases",
        forMs: MINUTE,
      },
    ];
  },

  function machineReturnsUnheard(dice, _cluster, { atMs, node }): Step[] {
    // With no Lease renewal to give it away, only a fresh reading shows that it runs again.
    const downAtMs = atMs + dice.between(15 * SECOND, MINUTE);
    const on = dice.pick(["get leases", "patch nodes", "delete pods", "patch nodes/status"] as const);
    return [
      { atMs: downAtMs, do: "power-off", node, forMs: dice.between(10 * SECOND, 20 * SECOND) },
      { atMs: downAtMs, do: "partition", node, forMs: dice.between(MINUTE, 3 * MINUTE) },
      {
        atMs: downAtMs,
        do: dice.pick(["pause-after", "pause-after", "crash-after", "throttle"] as const),
        on,
        forMs: dice.between(20 * SECOND, MINUTE),
      },
    ];
  },

  function operatorVouchesForALiveMachine(dice, cluster, { atMs, app, node, otherNode }): Step[] {
    // Only lies that the provider can refute: any other would just need an exemption.
    if (cluster.uncovered === node) return [];
    const downAtMs = atMs + dice.between(15 * SECOND, MINUTE);
    const forMs = dice.between(3 * MINUTE, 6 * MINUTE);
    const word = dice.pick([
      { do: "taint-out-of-service", node, forMs },
      { do: "mark-node-off", volume: firstVolumeOf(cluster, app) },
    ] as const);
    const silence = dice.pick(["hibernate", "partition"] as const);
    return [
      { atMs: downAtMs, do: word.do === "mark-node-off" ? silence : "hibernate", node, forMs },
      { atMs: downAtMs + dice.between(20 * SECOND, MINUTE), ...word },
      ...(dice.chance(0.5) ? [{ atMs: downAtMs + MINUTE, do: "delete-node", node } as const] : []),
      { atMs: downAtMs + MINUTE, do: "run", app, node: otherNode },
    ];
  },

  function zoneGoesOff(dice, { nodes }, { atMs }): Step[] {
    const downAtMs = atMs + dice.between(15 * SECOND, MINUTE);
    return nodes.slice(1).map((node) => ({
      atMs: downAtMs,
      do: "power-off",
      node,
      ...maybe(dice, 0.5, { forMs: dice.spread(20 * SECOND, 4 * MINUTE) }),
    }));
  },

  function orphanIsThereFirst(dice, cluster, { app, otherNode: node }): Step[] {
    const volume = dice.chance(0.3) ? IDLE_VOLUME : firstVolumeOf(cluster, app);
    const ripensAtMs = 2 * MINUTE + dice.between(-30 * SECOND, 40 * SECOND);
    const fault = onNode(dice.pick(["power-off", "power-off", "hibernate", "delete-node"] as const))(
      dice,
      cluster,
      node,
    );
    return [
      {
        atMs: 0,
        do: "attach-by-hand",
        volume,
        node,
        ...maybe(dice, 0.5, { mounted: true }),
        ...maybe(dice, 0.2, { spare: "stopped" }),
      },
      ...(dice.chance(0.7) ? [{ atMs: ripensAtMs, ...fault }] : []),
      ...(dice.chance(0.4) ? [{ atMs: ripensAtMs + dice.spread(100, MINUTE), do: "run", app, node } as const] : []),
    ];
  },

  function diskOrObjectGoesAstray(dice, cluster, { atMs, app, node, otherNode }): Step[] {
    const volume = firstVolumeOf(cluster, app);
    if (dice.chance(0.5)) return [{ atMs: atMs + dice.between(10 * SECOND, 3 * MINUTE), do: "detach-by-hand", volume }];
    return [
      { atMs: 0, do: "leave-attachment", volume, node: otherNode },
      { atMs: MINUTE + dice.between(-5 * SECOND, 15 * SECOND), do: "run", app, node: dice.pick([node, otherNode]) },
    ];
  },
];

function firstVolumeOf({ apps }: Cluster, app: string): string {
  return apps.find(({ name }) => name === app)?.volumes[0] ?? IDLE_VOLUME;
}
