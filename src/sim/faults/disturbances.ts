import type { Resource } from "../../adapters/kube/transport.ts";
import { SECOND } from "../clock.ts";
import type { CallKind, DriverFault, ProviderTrouble, Role, Trap } from "../story/story.ts";
import { formatDuration } from "../trace.ts";
import type { World } from "../world/world.ts";

type Condition =
  | "api-outage"
  | "drop-annotations"
  | ProviderTrouble
  | `${"driver-outage" | "partial-listings" | DriverFault["do"]} ${string}`
  | `expire-watch ${Role} ${Resource}`;

export interface Victim {
  readonly name: string;
  readonly role: Role;
  readonly alive: boolean;
  crash(downMs: number): void;
  pause(forMs: number): void;
}

interface ArmedTrap {
  readonly trap: Trap;
  toSkip: number;
  timesLeft: number;
}

const HOUSEKEEPING = /^list | (leases|events)$/;

const EFFECTS: Readonly<Record<Trap["do"], (forTime: string) => string>> = {
  "crash-before": () => "is never made",
  "crash-after": () => "is its last",
  "pause-after": (forTime) => `is followed by a freeze of ${forTime}`,
  "lose-request": () => "will never arrive",
  "lose-reply": () => "will lose its reply",
  "land-late": (forTime) => `will take ${forTime}`,
  fail: () => "will fail",
  "fail-but-apply": () => "will answer with a timeout and still take effect",
  throttle: () => "will be throttled",
  conflict: () => "will meet someone else's write",
  "false-ok": () => "will answer OK and do nothing",
  "false-not-found": () => "will wrongly answer NOT_FOUND",
};

/** Whether a fault makes sense for a call. */
export function canStrike(effect: Trap["do"], kind: CallKind): boolean {
  if (effect === "false-ok") return kind === "attach" || kind === "detach";
  if (effect === "false-not-found") return kind === "detach";
  return effect !== "conflict" || /^(patch|update|delete) /.test(kind);
}

/** The faults now in force between the product and what it calls. */
export class Disturbances {
  /** The calls so far that a trap on `any` could have struck. */
  readonly callsMade: Record<Role, number> = { controller: 0, attacher: 0, drain: 0, agent: 0 };
  readonly #world: World;
  readonly #conditions: Condition[] = [];
  readonly #lags: { readonly role: Role; readonly resource: Resource; readonly byMs: number }[] = [];
  readonly #staleListings = new Map<string, "due" | "served">();
  #traps: ArmedTrap[] = [];
  #hasLiedNotFound = false;

  constructor(world: World) {
    this.#world = world;
  }

  arm(trap: Trap): void {
    this.#traps.push({ trap, toSkip: trap.skip ?? 0, timesLeft: trap.times ?? 1 });
  }

  disarm(): void {
    this.#traps = [];
    this.#staleListings.clear();
  }

  /** The trap that this call walks into, if any. The caller may be dead on return. */
  spring(process: Victim, kind: CallKind): Trap | undefined {
    if (!process.alive) return undefined;
    const isWork = !HOUSEKEEPING.test(kind);
    if (isWork) this.callsMade[process.role]++;
    const armed = this.#traps.find((candidate) => {
      const { do: effect, on, of = "controller" } = candidate.trap;
      const matches = of === process.role && (on === "any" ? isWork : on === kind) && canStrike(effect, kind);
      return matches && candidate.toSkip-- <= 0;
    });
    if (!armed) return undefined;
    // The rules believe a NOT_FOUND that is repeated, so a false one comes once in a run.
    if (armed.trap.do === "false-not-found") {
      if (this.#hasLiedNotFound) return undefined;
      this.#hasLiedNotFound = true;
    }
    if (--armed.timesLeft === 0) this.#traps = this.#traps.filter((other) => other !== armed);

    const { trap } = armed;
    this.#world.tally.count("faults", trap.do);
    const forTime = formatDuration(trap.forMs ?? 45 * SECOND);
    this.#world.trace?.tell("fault", `${process.name}'s next call (${kind}) ${EFFECTS[trap.do](forTime)}`);
    if (trap.do === "crash-before") process.crash(trap.forMs ?? SECOND);
    return trap;
  }

  afterSending(process: Victim, trap: Trap | undefined): void {
    if (trap?.do === "crash-after") process.crash(trap.forMs ?? SECOND);
    else if (trap?.do === "pause-after") process.pause(trap.forMs ?? 45 * SECOND);
  }

  impose(condition: Condition, forMs: number): void {
    this.#keep(this.#conditions, condition, forMs);
  }

  isActive(condition: Condition): boolean {
    return this.#conditions.length > 0 && this.#conditions.includes(condition);
  }

  /** For `byMs`, events arrive `byMs` late. */
  lagWatch(role: Role, resource: Resource, byMs: number): void {
    this.#keep(this.#lags, { role, resource, byMs }, byMs);
    this.#world.later(2 * byMs, () => {});
  }

  watchLagMs(role: Role, resource: Resource): number {
    return this.#lags.find((lag) => lag.role === role && lag.resource === resource)?.byMs ?? 0;
  }

  /** Once for each driver, since the rules believe two readings that agree. */
  spoilNextListing(driver: string): void {
    if (!this.#staleListings.has(driver)) this.#staleListings.set(driver, "due");
  }

  takeStaleListing(driver: string): boolean {
    if (this.#staleListings.get(driver) !== "due") return false;
    this.#staleListings.set(driver, "served");
    this.#world.tally.count("faults", "stale-listing");
    this.#world.trace?.tell("fault", `one listing from ${driver} shows every disk as free`);
    return true;
  }

  #keep<Item>(list: Item[], item: Item, forMs: number): void {
    list.push(item);
    this.#world.later(forMs, () => list.splice(list.indexOf(item), 1));
  }
}
