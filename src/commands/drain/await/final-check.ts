import { type Context, warn } from "../context.ts";
import type { Confirmation } from "./confirmation.ts";

const RETRY_MS = 1_000;

/** Before a node counts as drained, the API server and the cloud are asked afresh while it stays empty. */
export class FinalCheck {
  /** Why the last check could not tell. */
  problem: string | undefined;
  readonly #context: Context;
  readonly #confirmation: Confirmation;
  #state: "due" | "running" | "spoilt" | "passed" = "due";
  #retryAtMs = 0;

  constructor(context: Context, confirmation: Confirmation) {
    this.#context = context;
    this.#confirmation = confirmation;
  }

  /** Call at each turn. What a check finds reaches the view, so the turn after it has the last word. */
  holds(isEmpty: boolean): boolean {
    if (!isEmpty) this.#state = this.#state === "running" || this.#state === "spoilt" ? "spoilt" : "due";
    else if (this.#state === "due" && this.#context.clock.monotonicMs() >= this.#retryAtMs) void this.#check();
    return this.#state === "passed";
  }

  async #check(): Promise<void> {
    const { view, nodeName, clock, bell } = this.#context;
    this.#state = "running";
    const unswept = await this.#confirmation.sweep();
    const read = await view.readAfresh(nodeName);
    this.problem = unswept ?? (read.ok ? undefined : read.message);
    if (this.problem) {
      warn(this.#context, `cannot confirm yet that ${nodeName} is empty: ${this.problem}`);
      this.#retryAtMs = clock.monotonicMs() + RETRY_MS;
    }
    this.#state = this.#state === "running" && !this.problem ? "passed" : "due";
    bell.ring();
  }
}
