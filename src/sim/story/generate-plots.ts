import { MINUTE, SECOND } from "../clock.ts";
import type { Dice } from "../dice.ts";

import { type Cluster, maybe } from "./generate-cluster.ts";
import { forceDetachAfterMs, type Role, type Step } from "./story.ts";

/** A pod that has just been started on a node, and another node for it. */
export interface Cast {
  readonly atMs: number;
  readonly app: string;
  readonly node: string;
  readonly otherNode: string;
  /** Whichever process calls the driver of the pod's first volume. */
  readonly of: Role;
}

type Plot = (dice: Dice, cluster: Cluster, cast: Cast) => Step[];

/** Runs of steps that are known to be delicate, and that chance alone would rarely line up. */
export const PLOTS: readonly Plot[] = [
  function podLeavesDuringAttach(dice, _cluster, { atMs, app, otherNode, of }): Step[] {
    const forMs = dice.spread(10 * SECOND, 15 * MINUTE);
    return [
      { atMs: atMs - 1, do: dice.pick(["land-late", "fail-but-apply"] as const), on: "attach", of, forMs },
      { atMs: atMs + dice.spread(100, MINUTE), do: "run", app, node: otherNode },
    ];
  },

  function podReturnsDuringDetach(dice, _cluster, { atMs, app, node, of }): Step[] {
    const leavesAtMs = atMs + dice.between(15 * SECOND, MINUTE);
    const forMs = dice.spread(5 * SECOND, 2 * MINUTE);
    return [
      { atMs: leavesAtMs, do: dice.pick(["land-late", "fail-but-apply"] as const), on: "detach", of, forMs },
      { atMs: leavesAtMs, do: "stop", app },
      { atMs: leavesAtMs + dice.spread(200, forMs), do: "run", app, node },
    ];
  },

  function nodeReturnsAsItsTimerEnds(dice, cluster, { atMs, app, node, otherNode }): Step[] {
    const cutAtMs = atMs + dice.between(15 * SECOND, MINUTE);
    const timerMs = Math.min(forceDetachAfterMs(cluster), 6 * MINUTE);
    const forMs = 50 * SECOND + timerMs + dice.between(-10 * SECOND, 3 * SECOND);
    return [
      { atMs: cutAtMs, do: "partition", node, forMs },
      { atMs: cutAtMs, do: "jam-unmounts", node, forMs: forMs + dice.spread(SECOND, MINUTE) },
      { atMs: cutAtMs + SECOND, do: "run", app, node: otherNode, force: true },
      { atMs: cutAtMs + forMs - SECOND, do: "lag-watch", resource: "nodes", forMs: dice.spread(2 * SECOND, MINUTE) },
    ];
  },

  function leaderSleepsThroughMove(dice, _cluster, { atMs, app, node, otherNode, of }): Step[] {
    const forMs = dice.between(20 * SECOND, 2 * MINUTE);
    return [
      { atMs: atMs - 1, do: "pause-after", on: "any", of, skip: dice.between(0, 6), forMs },
      {
        atMs: atMs + dice.spread(500, forMs),
        do: "run",
        app,
        node: dice.pick([node, otherNode]),
        ...maybe(dice, 0.3, { force: true }),
      },
    ];
  },

  function wordIsTakenBackUnheard(dice, cluster, { atMs, app, node, otherNode }): Step[] {
    const cutAtMs = atMs + dice.between(15 * SECOND, MINUTE);
    const taintAtMs = cutAtMs + dice.between(MINUTE, 70 * SECOND);
    const forMs = dice.between(20 * SECOND, 50 * SECOND);
    const delays: Step[][] = [
      cluster.drivers.map(({ name }) => ({
        atMs: taintAtMs - 20 * SECOND,
        do: "driver-outage",
        driver: name,
        forMs: forMs + 20 * SECOND,
      })),
      [{ atMs: taintAtMs - 1, do: "lose-request", on: "delete volumeattachments", times: 4 }],
      [{ atMs: taintAtMs - 1, do: "pause-after", on: dice.pick(["get nodes", "patch nodes/status"] as const), forMs }],
    ];
    return [
      { atMs: cutAtMs, do: "partition", node },
      { atMs: cutAtMs + SECOND, do: "run", app, node: otherNode, force: true },
      { atMs: taintAtMs, do: "taint-out-of-service", node, forMs: dice.between(2 * SECOND, 10 * SECOND) },
      { atMs: taintAtMs + SECOND, do: "lag-watch", resource: "nodes", forMs: 2 * MINUTE },
      ...dice.pick(delays),
    ];
  },

  function oneFirstListIsSlow(dice, _cluster, { atMs, app, otherNode }): Step[] {
    const crashAtMs = atMs + dice.spread(100, 30 * SECOND);
    const on = dice.pick(["list pods", "list nodes", "list volumeattachments"] as const);
    return [
      { atMs: crashAtMs, do: "crash" },
      { atMs: crashAtMs, do: "land-late", on, forMs: dice.between(5 * SECOND, MINUTE) },
      { atMs: crashAtMs + dice.spread(10, SECOND), do: "run", app, node: otherNode, force: true },
    ];
  },

  function leaderSleepsBetweenSecretAndCall(dice, _cluster, { atMs, of }): Step[] {
    const forMs = dice.between(25 * SECOND, MINUTE);
    return [{ atMs: atMs - 1, do: "pause-after", on: "get secrets", of, times: 4, forMs }];
  },

  function writeOutlivesItsWriter(dice, _cluster, { atMs, app, node, otherNode }): Step[] {
    const movesAtMs = atMs + dice.pick([0, dice.between(15 * SECOND, MINUTE)]);
    const on = dice.pick([
      "create volumeattachments",
      "delete volumeattachments",
      "patch volumeattachments",
      "patch volumeattachments/status",
      "patch nodes/status",
    ] as const);
    return [
      { atMs: movesAtMs - 1, do: "land-late", on, forMs: dice.between(5 * SECOND, MINUTE) },
      { atMs: movesAtMs + dice.spread(10, SECOND), do: "run", app, node: otherNode },
      { atMs: movesAtMs + dice.spread(500, 5 * SECOND), do: "run", app, node: dice.pick([node, otherNode]) },
      { atMs: movesAtMs + dice.spread(500, 5 * SECOND), do: "crash" },
    ];
  },
];
