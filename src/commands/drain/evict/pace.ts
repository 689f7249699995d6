// Decides which pods are evicted now, within --max-moves, the deadline and the disruption budgets.

import type { DrainContext } from "../context.ts";
import { demandsOf } from "../plan/budgets.ts";
import { type Group, inseparable } from "../plan/groups.ts";
import { type Eviction, isAwaited, isOffNode, isUnderWay, type TrackedVolume } from "../state.ts";
import { evict } from "./requests.ts";

/** What a move is given beyond its pods' grace period, to unmount and detach. */
const DETACH_ALLOWANCE_MS = 15_000;

interface Pressure {
  /** Moves that have yet to end. */
  readonly unfinished: number;
  readonly leftMs: number;
  /** The longest that a move may take, and the longest that one has taken so far. */
  readonly worstMs: number;
  readonly slowestMs: number | undefined;
}

/** The fewest moves at once with which the last one still ends before the deadline. */
export function movesNeeded({ unfinished, leftMs, worstMs, slowestMs }: Pressure): number {
  const rounds = 1 + Math.floor(Math.max(0, leftMs - worstMs) / Math.max(1, slowestMs ?? worstMs));
  return Math.ceil(unfinished / rounds);
}

const isOver = ({ evictions }: Group): boolean => evictions.every(({ ending }) => ending);
/** The pod has gone, and each volume that it still waits for is shared with a pod whose eviction is refused. */
const waitsForRefused = (eviction: Eviction): boolean => {
  const awaited = [...eviction.volumes].filter(isAwaited);
  const isBlocked = ({ users }: TrackedVolume): boolean => [...users].some((user) => user.retry && !isUnderWay(user));
  return isOffNode(eviction) && awaited.length > 0 && awaited.every(isBlocked);
};
/** A half-evicted group gives up its turn, since its budget may be waiting for the node's other volumes to leave. */
const isMoving = ({ evictions }: Group): boolean =>
  evictions.some((eviction) => isUnderWay(eviction) && !waitsForRefused(eviction));
/** Only a group with volumes counts toward --max-moves, and not one whose pods were all terminating already. */
const needsTurn = ({ evictions, volumes }: Group): boolean =>
  volumes.length > 0 && !evictions.every(({ wasTerminating }) => wasTerminating);

/** Evicts the pods whose turn it is. A group that a disruption budget holds back leaves its turn to the next. */
export function evictNext(context: DrainContext, groups: readonly Group[], volumes: readonly TrackedVolume[]): void {
  const open = groups.filter((group) => !isOver(group));
  const rank = Math.min(...open.map((group) => group.rank));
  const theirs = new Set(open.flatMap(({ volumes }) => volumes));
  // Storage pods go only after every other volume has left, since its detach needs them.
  if (rank > 0 && volumes.some((tracked) => isAwaited(tracked) && !theirs.has(tracked))) return;

  const due = open.filter((group) => group.rank === rank);
  let free = movesAtOnce(context, groups, open) - due.filter((group) => needsTurn(group) && isMoving(group)).length;
  for (const group of due) {
    const takesTurn = needsTurn(group) && !isMoving(group);
    if (takesTurn && free <= 0) continue;
    const next = inseparable(group.evictions).flatMap((set) => readyToGo(context, set));
    for (const eviction of next) void evict(context, eviction);
    if (takesTurn && next.length > 0) free -= 1;
  }
}

function readyToGo(context: DrainContext, set: readonly Eviction[]): readonly Eviction[] {
  const { request, cache, emit, clock } = context;
  const waiting = set.filter(({ state }) => state === "waiting");
  if (set.some(isUnderWay)) return waiting.filter((eviction) => isDue(context, eviction));
  const waitingPods = waiting.map(({ pod }) => pod);
  const demands = request.disableEviction || set.length < 2 ? [] : demandsOf(waitingPods, cache.budgets.all());
  // A budget that never allows any may belong to a Kubernetes operator that acts on refused evictions, so we ask.
  const short = demands.find(({ budget, pods }) => pods.length > budget.allowed && budget.mostAllowed !== 0);
  if (!short) return waiting.every((eviction) => isDue(context, eviction)) ? waiting : [];

  const { budget, pods } = short;
  const message = `disruption budget ${budget.key} allows ${budget.allowed} now, and ${pods.length} of the pods that share a volume have to go together`;
  for (const eviction of waiting.filter(({ retry }) => retry?.message !== message)) {
    eviction.retry = { message, retryAtMs: clock.monotonicMs() };
    emit({ type: "blocked", pod: eviction.pod.key, budget: budget.key, message, retryMs: 0 });
  }
  return [];
}

function movesAtOnce(context: DrainContext, groups: readonly Group[], open: readonly Group[]): number {
  const { request, clock } = context;
  if (request.deadlineMs === 0) return request.maxMoves;
  const moves = open.filter(needsTurn);
  const graceMs = ({ pod }: Eviction): number =>
    request.gracePeriodSeconds < 0 ? pod.graceMs : request.gracePeriodSeconds * 1_000;
  const tookMs = groups
    .filter(needsTurn)
    .flatMap(({ evictions }) => evictions)
    .flatMap(({ beganAtMs, detachedAtMs }) =>
      beganAtMs === undefined || detachedAtMs === undefined ? [] : detachedAtMs - beganAtMs,
    );
  const needed = movesNeeded({
    unfinished: moves.length,
    leftMs: context.deadlineAtMs - clock.monotonicMs(),
    worstMs: Math.max(0, ...moves.flatMap(({ evictions }) => evictions.map(graceMs))) + DETACH_ALLOWANCE_MS,
    slowestMs: tookMs.length > 0 ? Math.max(...tookMs) : undefined,
  });
  return Math.max(request.maxMoves, needed);
}

/** A refused eviction is tried again after its wait, or as soon as the budget that refused it allows one. */
function isDue({ clock, cache }: DrainContext, { state, retry }: Eviction): boolean {
  if (state !== "waiting") return false;
  if (!retry || clock.monotonicMs() >= retry.retryAtMs) return true;
  const budget = retry.budget && cache.budgets.get(retry.budget.key);
  return retry.budget !== undefined && budget?.version !== retry.budget.version && budget?.allowed !== 0;
}
