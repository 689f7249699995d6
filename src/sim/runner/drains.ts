import type { DrainEvent, DrainResult } from "../../commands/drain/api.ts";
import { runDrain } from "../../commands/drain/drain.ts";
import { requestOf } from "../../commands/drain/request.ts";
import type { DrainChecks } from "../checks/drain.ts";
import { MINUTE, SECOND } from "../clock.ts";
import { strikeNode } from "../faults/nodes.ts";
import { SimulatedCloud } from "../host/cloud.ts";
import type { Fleet } from "../host/fleet.ts";
import type { Drain } from "../story/story.ts";
import type { World } from "../world/world.ts";

export type DrainProduct = typeof runDrain;

const TIMEOUT_MS = 6 * MINUTE;
/** Longer than a lost cordon can take to land. */
const UNCORDON_AFTER_MS = 70 * SECOND;

/** Plays whoever runs the real drain and acts on its exit code. */
export class Drains {
  readonly #world: World;
  readonly #fleet: Fleet;
  readonly #checks: DrainChecks;
  readonly #product: DrainProduct;

  constructor(world: World, fleet: Fleet, checks: DrainChecks, product: DrainProduct = runDrain) {
    this.#world = world;
    this.#fleet = fleet;
    this.#checks = checks;
    this.#product = product;
  }

  start(step: Drain): void {
    const world = this.#world;
    const { node, maxMoves, waitFor, deadlineMs, blind } = step;
    let isOver = false;
    const ended = (downMs: number): void => (isOver ? undefined : world.later(downMs, () => this.start(step)));
    const process = this.#fleet.host({ name: "drain", role: "drain", drivers: [], clockSkewMs: 0, ended });
    const stayBusy = (): void => (process.alive ? world.later(10 * SECOND, stayBusy) : undefined);
    // Where a guard only rehearses, the checks allow no repair from anyone.
    const provider =
      world.story.provider && !blind && world.story.guard !== "dry-run" ? new SimulatedCloud(process) : undefined;
    const request = requestOf({ nodes: [node], maxMoves, waitFor, deadlineMs, timeoutMs: TIMEOUT_MS });
    const finish = (result: DrainResult | undefined): void => {
      if (!process.alive) return;
      const outcome = result?.nodes[0]?.outcome ?? "unbegun";
      isOver = true;
      world.tally.count("drains", outcome);
      world.trace?.tell("drain", outcome === "drained" ? `exits 0: ${node} is drained` : `exits 1: ${outcome}`);
      process.exit(0);
      if (outcome === "drained" && step.thenDelete) {
        for (const fault of ["terminate", "delete-node"] as const) strikeNode(world, { do: fault, node });
      }
      world.later(UNCORDON_AFTER_MS, () =>
        world.api.change("nodes", node, { spec: { unschedulable: null } }, "person"),
      );
    };
    const onEvent = (event: DrainEvent): void => {
      if (!process.alive) return;
      world.trace?.detail("drain", JSON.stringify(event));
      if (event.type === "finished") this.#checks.finished(event);
    };

    stayBusy();
    this.#checks.began(step);
    this.#product(request, { ...process.surroundings(), provider, signal: undefined, onEvent }).then(
      finish,
      (error) => {
        if (error.name !== "DrainError") throw error;
        finish(undefined);
      },
    );
  }
}
