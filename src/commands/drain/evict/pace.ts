import { type Departure, isAwaited, type Leaver } from "../await/records.ts";
import type { Context } from "../context.ts";
import { demandsOf } from "../plan/budgets.ts";
import { type Group, inseparable } from "../plan/groups.ts";
import type { Evictor } from "./evictor.ts";

/** What a move is given beyond its pods' grace period, to unmount and detach. */
const DETACH_ALLOWANCE_MS = 15_000;

export interface Pressure {
  readonly unfinished: number;
  readonly leftMs: number;
  /** The longest that a move may take, and the longest that one has taken so far. */
  readonly worstMs: number;
  readonly slowestMs: number | undefined;
}

/** How many moves at once let the last begin while it can still end in time. */
export function movesNeeded({ unfinished, leftMs, worstMs, slowestMs }: Pressure): number {
  const rounds = 1 + Math.floor(Math.max(0, leftMs - worstMs) / Math.max(1, slowestMs ?? worstMs));
  return Math.ceil(unfinished / rounds);
}

const isOver = ({ leavers }: Group): boolean => leavers.every(({ ending }) => ending);
const hasBegun = ({ leavers }: Group): boolean =>
  leavers.some(({ isTouched, state }) => isTouched || state === "asking");
/** Pods that were leaving anyway are down already, and may have been so for hours. */
const needsTurn = ({ leavers, volumes }: Group): boolean =>
  volumes.length > 0 && !leavers.every(({ wasLeaving }) => wasLeaving);

/** Gives each group its turn. */
export class Pace {
  readonly #context: Context;
  readonly #evictor: Evictor;
  readonly #deadlineAtMs: number;

  constructor(context: Context, evictor: Evictor, deadlineAtMs: number) {
    this.#context = context;
    this.#evictor = evictor;
    this.#deadlineAtMs = deadlineAtMs;
  }

  advance(groups: readonly Group[], departures: readonly Departure[]): void {
    const open = groups.filter((group) => !isOver(group));
    const rank = Math.min(...open.map((group) => group.rank));
    const theirs = new Set(open.flatMap(({ volumes }) => volumes));
    if (rank > 0 && departures.some((departure) => isAwaited(departure) && !theirs.has(departure))) return;

    const due = open.filter((group) => group.rank === rank);
    let free = this.#movesAtOnce(groups, open) - due.filter((group) => needsTurn(group) && hasBegun(group)).length;
    for (const group of due) {
      const takesTurn = needsTurn(group) && !hasBegun(group);
      if (takesTurn && free <= 0) continue;
      // A group that a budget holds back has asked for nothing, and leaves its turn to the next.
      const next = inseparable(group.leavers).flatMap((set) => this.#readyToGo(set));
      for (const leaver of next) void this.#evictor.evict(leaver);
      if (takesTurn && next.length > 0) free -= 1;
    }
  }

  #readyToGo(set: readonly Leaver[]): readonly Leaver[] {
    const { request, view, emit, clock } = this.#context;
    const waiting = set.filter(({ state }) => state === "waiting");
    const isUnderWay = set.some(({ isTouched, state }) => isTouched || state === "asking");
    if (isUnderWay) return waiting.filter((leaver) => this.#evictor.isDue(leaver));
    const demands =
      request.disableEviction || set.length < 2
        ? []
        : demandsOf(
            waiting.map(({ pod }) => pod),
            view.budgets.all(),
          );
    const short = demands.find(({ budget, pods }) => pods.length > budget.allowed);
    if (!short) return waiting.every((leaver) => this.#evictor.isDue(leaver)) ? waiting : [];

    const { budget, pods } = short;
    const message = `disruption budget ${budget.key} allows ${budget.allowed} now, and ${pods.length} of the pods that share a volume have to go together`;
    for (const leaver of waiting.filter(({ setback }) => setback?.message !== message)) {
      leaver.setback = { message, retryAtMs: clock.monotonicMs() };
      emit({ type: "blocked", pod: leaver.pod.key, budget: budget.key, message, retryMs: 0 });
    }
    return [];
  }

  #movesAtOnce(groups: readonly Group[], open: readonly Group[]): number {
    const { request, clock } = this.#context;
    if (request.deadlineMs === 0) return request.maxMoves;
    const moves = open.filter(needsTurn);
    const graceMs = ({ pod }: Leaver): number =>
      request.gracePeriodSeconds < 0 ? pod.graceMs : request.gracePeriodSeconds * 1_000;
    const tookMs = groups
      .filter(needsTurn)
      .flatMap(({ leavers }) => leavers)
      .flatMap(({ beganAtMs, detachedAtMs }) =>
        beganAtMs === undefined || detachedAtMs === undefined ? [] : detachedAtMs - beganAtMs,
      );
    const needed = movesNeeded({
      unfinished: moves.length,
      leftMs: this.#deadlineAtMs - clock.monotonicMs(),
      worstMs: Math.max(0, ...moves.flatMap(({ leavers }) => leavers.map(graceMs))) + DETACH_ALLOWANCE_MS,
      slowestMs: tookMs.length > 0 ? Math.max(...tookMs) : undefined,
    });
    return Math.max(request.maxMoves, needed);
  }
}
