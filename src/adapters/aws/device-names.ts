import type { Clock } from "../../util/clock.ts";
import { remember } from "../../util/collections.ts";
import { sha256 } from "../../util/sha256.ts";

const named = (prefix: string, letters: string): string[] => [...letters].map((letter) => `/dev/${prefix}${letter}`);
const ALPHABET = "abcdefghijklmnopqrstuvwxyz";

/** The EBS driver's own names. The short ones come last, since images and launch templates use them. */
const TIERS: readonly (readonly string[])[] = [
  [...named("xvda", ALPHABET), ...named("xvdb", ALPHABET), ...named("xvdd", ALPHABET.slice(0, 24))],
  named("xvd", ALPHABET.slice(1)),
  named("sd", ALPHABET.slice(1)),
];
/** Longer than EC2's records lag, and than a guest keeps a name after its disk has gone. */
const MEMORY_MS = 600_000;

interface Use {
  /** Undefined for a name that was given up or refused. */
  readonly owner: string | undefined;
  readonly atMs: number;
}

/**
 * Chooses the device name of each attach. EC2 refuses a name that is taken, so remembering names only saves calls. It
 * also avoids recently used names, because an attach hangs on a name that the guest's kernel still holds.
 */
export class DeviceNames {
  readonly #clock: Clock;
  readonly #uses = new Map<string, Map<string, Use>>();

  constructor(clock: Clock) {
    this.#clock = clock;
  }

  /**
   * `owner` identifies the attachment. The search starts at its hash, so that a new leader chooses the same name for
   * it, and seldom one that another attachment has just had.
   */
  choose(instanceId: string, owner: string, taken: ReadonlySet<string>): string | undefined {
    const uses = this.#usesOn(instanceId);
    const start = Number.parseInt(sha256(owner).slice(0, 8), 16);
    const rotated = TIERS.flatMap((tier) => tier.map((_, at) => tier[(start + at) % tier.length] ?? ""));
    const free = rotated.filter((name) => !taken.has(name));
    const name =
      free.find((one) => uses.get(one)?.owner === owner) ??
      free.find((one) => !uses.has(one)) ??
      [...uses].find(([one, use]) => use.owner === undefined && free.includes(one))?.[0];
    if (name !== undefined) this.#note(uses, name, owner);
    return name;
  }

  /** For a name that was given up or refused. It becomes the last to be chosen. */
  retire(instanceId: string, name: string): void {
    this.#note(this.#usesOn(instanceId), name, undefined);
  }

  /** For a name that never reached the guest, and so is free at once. */
  giveBack(instanceId: string, name: string): void {
    this.#usesOn(instanceId).delete(name);
  }

  /** Kept oldest first. */
  #note(uses: Map<string, Use>, name: string, owner: string | undefined): void {
    uses.delete(name);
    uses.set(name, { owner, atMs: this.#clock.monotonicMs() });
  }

  #usesOn(instanceId: string): Map<string, Use> {
    const uses = this.#uses.get(instanceId) ?? new Map<string, Use>();
    for (const [name, { atMs }] of uses) if (this.#clock.monotonicMs() - atMs > MEMORY_MS) uses.delete(name);
    remember(this.#uses, instanceId, uses);
    return uses;
  }
}
