import type { Cancel } from "../../util/clock.ts";
import type { Dice } from "../dice.ts";
import type { Disturbances, Victim } from "../faults/disturbances.ts";
import type { Caller } from "../world/witness.ts";
import type { World } from "../world/world.ts";

/** A process, as its connections see it. */
export interface Host extends Caller, Victim {
  readonly world: World;
  readonly disturbances: Disturbances;
  readonly dice: Dice;
  deliver(delayMs: number, run: () => void, kind?: "timers" | "input"): Cancel;
  latencyMs(): number;
}
