// Follows each pod from its eviction to its replacement, and says when nothing more is to be waited for.
import { gather } from "../../../core/facts/gather.ts";
import { mayBeSameDisk } from "../../../core/volumes/identity.ts";
import { namespaceOf } from "../../../snapshot/snapshot.ts";
import { spanOf } from "../../../snapshot/words/advice.ts";
import { type Departure, isAwaited, isOffNode, type Leaver } from "../await/records.ts";
import { type Context, warn } from "../context.ts";
import { Destinations } from "../plan/destinations.ts";
import { hasFinished, type Pod } from "../watch/pod.ts";

/** A scheduler that counts the old attachment against a limit changes its mind within moments. */
const UNSCHEDULABLE_MS = 10_000;

/** The volumes that the pod's replacement will want. */
export function lastingVolumes({ volumes }: Leaver): readonly Departure[] {
  return [...volumes].filter(({ isEphemeral, wasHeld }) => wasHeld && !isEphemeral);
}

/** Why the pod is not expected back with its volumes, as far as the pod and its volumes show. */
export function whyNotReturning(leaver: Leaver): string | undefined {
  const kept = [...leaver.volumes].find(({ isSingleNode, keptBy }) => isSingleNode && keptBy.length > 0);
  return leaver.unreplaced ?? (kept && `${kept.keptBy[0]?.key} stays, and keeps its volume on the node`);
}

function takesOver(pod: Pod, from: Pod): boolean {
  if (pod.key === from.key) return true;
  if (from.owner?.kind === "StatefulSet") return false;
  const sharesClaim = pod.storage?.claims.some(({ key }) => from.storage?.claims.some((use) => use.key === key));
  return sharesClaim === true || (from.owner !== undefined && pod.owner?.uid === from.owner.uid);
}

export class Replacements {
  readonly #context: Context;

  constructor(context: Context) {
    this.#context = context;
  }

  /** `isHurried` ends every wait for a replacement. */
  update(leavers: readonly Leaver[], isHurried: boolean): void {
    const nowMs = this.#context.clock.monotonicMs();
    for (const leaver of leavers) {
      if (leaver.ending?.outcome === "returned") continue;
      if (leaver.volumes.size > 0 && leaver.readyAtMs === undefined) this.#follow(leaver, leavers, nowMs);
      if (leaver.ending || !isOffNode(leaver) || [...leaver.volumes].some(isAwaited)) continue;
      leaver.detachedAtMs ??= nowMs;
      leaver.ending = this.#endingOf(leaver, nowMs, isHurried);
      if (leaver.ending?.outcome === "not-reattached")
        warn(this.#context, `${leaver.pod.key} is not back: ${leaver.ending.reason}`);
    }
  }

  #follow(leaver: Leaver, leavers: readonly Leaver[], nowMs: number): void {
    const { view, nodeName } = this.#context;
    const neighbours = view.namespaces.get(namespaceOf(leaver.pod.key))?.pods.all() ?? [];
    const hasBegun = leaver.beganAtMs !== undefined || leaver.isTouched || leaver.state === "asking";
    if (!hasBegun) return;
    // The watch may show a replacement as soon as the deletion, but not one that is ready.
    leaver.contemporaries ??= new Set(neighbours.filter(({ ready }) => ready).map(({ uid }) => uid));
    const isTaken = ({ uid }: Pod): boolean =>
      leaver.contemporaries?.has(uid) === true ||
      leavers.some((other) => other.pod.uid === uid || (other !== leaver && other.replacement?.uid === uid));
    const live = neighbours.filter(
      (pod) => pod.deletedMs === undefined && !hasFinished(pod) && pod.nodeName !== nodeName,
    );
    const replacement =
      live.find(({ uid }) => uid === leaver.replacement?.uid) ??
      live.find((pod) => takesOver(pod, leaver.pod) && !isTaken(pod));
    leaver.replacement = replacement;
    leaver.unschedulableAtMs =
      replacement?.storage?.unschedulable === undefined ? undefined : (leaver.unschedulableAtMs ?? nowMs);
    if (!replacement?.nodeName) return;

    const lasting = lastingVolumes(leaver);
    const hasThem =
      lasting.length > 0 && lasting.every((departure) => this.#isOffered(departure, replacement.nodeName));
    if (hasThem || replacement.ready) leaver.attachedAtMs ??= nowMs;
    if (replacement.ready) leaver.readyAtMs = nowMs;
  }

  #isOffered({ volume }: Departure, nodeName: string): boolean {
    return gather(this.#context.view.cluster, volume.disk).placements.some(
      (placement) => placement.nodeName === nodeName && placement.reported && mayBeSameDisk(placement.volume, volume),
    );
  }

  #endingOf(leaver: Leaver, nowMs: number, isHurried: boolean): Leaver["ending"] {
    const { request, view, allNodes } = this.#context;
    const { replacement, unschedulableAtMs = nowMs, detachedAtMs = nowMs } = leaver;
    const lasting = lastingVolumes(leaver);
    if (leaver.volumes.size === 0) return { outcome: "evicted", reason: "" };
    if (leaver.readyAtMs !== undefined) return { outcome: "ready", reason: "" };
    if (leaver.attachedAtMs !== undefined && request.waitFor !== "ready") return { outcome: "attached", reason: "" };
    if (request.waitFor === "detached" || request.deadlineMs > 0 || request.waitOnly)
      return { outcome: "detached", reason: "" };
    // Such a pod may well be replaced, as when an earlier drain evicted it, but nothing says that it will be.
    if (leaver.wasLeaving && !replacement) return { outcome: "detached", reason: "it was terminating already" };
    const predicted =
      whyNotReturning(leaver) ??
      (replacement?.nodeName ? undefined : new Destinations(view, allNodes).reserve(lasting));
    if (predicted) return { outcome: "not-returning", reason: predicted };
    if (lasting.length === 0 && request.waitFor === "attached") {
      const isEphemeral = [...leaver.volumes].some((departure) => departure.isEphemeral);
      return isEphemeral
        ? { outcome: "not-returning", reason: "its volumes are ephemeral" }
        : { outcome: "detached", reason: "" };
    }
    if (nowMs - unschedulableAtMs >= UNSCHEDULABLE_MS) {
      return {
        outcome: "not-reattached",
        reason: `no node takes its replacement: ${replacement?.storage?.unschedulable}`,
      };
    }
    if (nowMs - detachedAtMs < request.replacementTimeoutMs && !isHurried) return undefined;
    const state = replacement ? `its replacement is not ${request.waitFor}` : "it has no replacement";
    return { outcome: "not-reattached", reason: `${state} after ${spanOf(nowMs - detachedAtMs)}` };
  }
}
