import { FIELD_MANAGER } from "../../adapters/kube/client.ts";
import { EVENT_SOURCE } from "../../adapters/kube/events.ts";
import { type FollowParts, ListWatch } from "../../adapters/kube/list-watch.ts";
import { haveSameOrder } from "../../adapters/kube/node-entries.ts";
import { type Fields, fields, items, timeMs } from "../../core/facts/fields.ts";
import type { NodeFacts } from "../../core/facts/objects.ts";
import type { Cancel, Clock } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";

const STOCK_MANAGER = "kube-controller-manager";
/** Kubernetes' controller is silent while no pod moves, so its silence has to last to mean anything. */
const PAUSE_FOR_STOCK_MS = 300_000;
/** Probably a person with kubectl. */
const PAUSE_FOR_OTHERS_MS = 30_000;
export const STOCK_EVENTS: { readonly fieldSelector: string } = {
  fieldSelector: `reportingComponent=${EVENT_SOURCE},reason=SuccessfulAttachVolume`,
};
export const HOW_TO_SWITCH_OFF: string =
  "Two attach/detach controllers must not run together: start kube-controller-manager with " +
  "--controllers=*,-persistentvolume-attach-detach-controller";

/** Looks for signs of another attach/detach controller. It holds no Lease of its own that we could check. */
export class OtherControllerWatch {
  readonly #clock: Clock;
  readonly #log: Log;
  readonly #changed: () => void;
  #pause: { readonly reason: string; readonly untilMs: number; readonly cancel: Cancel } | undefined;

  constructor(clock: Clock, log: Log, changed: () => void) {
    this.#clock = clock;
    this.#log = log;
    this.#changed = changed;
  }

  /** Why we must not act, while that is so. */
  get problem(): string | undefined {
    return this.#pause?.reason;
  }

  /** For a change to a Node that no write of ours accounts for. */
  inspect(before: NodeFacts, after: NodeFacts): void {
    const writers = after.attachedWriters;
    if (haveSameOrder(before.attached, after.attached) || writers.includes(FIELD_MANAGER)) return;
    const sign = `${writers.join(", ") || "someone else"} wrote volumesAttached of node ${after.key}`;
    this.#pauseFor(writers.includes(STOCK_MANAGER) ? PAUSE_FOR_STOCK_MS : PAUSE_FOR_OTHERS_MS, sign);
  }

  /** If we write first, the other controller's writes change nothing, and only its Events show that it runs. */
  async watchEvents(parts: FollowParts): Promise<void> {
    const ignore = (): void => undefined;
    const watched = (type: string, event: Fields): void => {
      if (type !== "ADDED" && type !== "MODIFIED") return;
      const leftMs = pauseLeftMs(event, parts.client.time.nowMs());
      if (leftMs > 0) this.#pauseFor(leftMs, "Kubernetes' own controller reported attaching a volume");
    };
    const follower = { listBegan: ignore, listed: ignore, listEnded: ignore, watched };
    const denial = await new ListWatch(parts, { resource: "events", query: STOCK_EVENTS }, follower, true).run();
    this.#log.warn({}, `${denial}. Without it, a stock controller that is still running may go unnoticed for longer`);
  }

  #pauseFor(durationMs: number, sign: string): void {
    const untilMs = this.#clock.monotonicMs() + durationMs;
    const before = this.#pause;
    if (before && before.untilMs >= untilMs) return;
    before?.cancel();
    const reason = `paused: ${sign}. ${HOW_TO_SWITCH_OFF}`;
    const cancel = this.#clock.after(durationMs, () => {
      this.#pause = undefined;
      this.#log.info({}, "resuming: no more signs of another attach/detach controller");
      this.#changed();
    });
    this.#pause = { reason, untilMs, cancel };
    if (before) return;
    this.#log.error({ resumesAfterQuietSeconds: Math.ceil(durationMs / 1_000) }, reason);
    this.#changed();
  }
}

/**
 * How much longer an Event of Kubernetes' own controller keeps us paused. It counts from the Event's own date and not
 * from when we saw it, since restoring a backup or adding a label makes an old Event show up in the watch.
 */
export function pauseLeftMs(event: Fields, nowMs: number, heededFromMs = 0): number {
  const ageMs = nowMs - (lastReportedMs(event) ?? nowMs);
  return ageMs > nowMs - heededFromMs ? 0 : PAUSE_FOR_STOCK_MS - Math.max(0, ageMs);
}

/** The times in `managedFields` are the API server's, so they hold even if the reporter's clock is behind. */
function lastReportedMs(event: Fields): number | undefined {
  const writes = items(fields(event.metadata).managedFields).map(fields);
  const times = [
    ...[event.firstTimestamp, event.lastTimestamp, event.eventTime, fields(event.series).lastObservedTime],
    ...writes.filter(({ manager }) => manager === STOCK_MANAGER).map(({ time }) => time),
  ].flatMap((time) => timeMs(time) ?? []);
  return times.length > 0 ? Math.max(...times) : undefined;
}
