// A guard's findings about the steps before and after an attach: claim, bind, schedule, mount, resize and deletion.
// It only reports, and no decision about a disk reads anything from here.

import { type Follower, ListWatch } from "../../adapters/kube/list-watch.ts";
import { Mirror } from "../../adapters/kube/mirror.ts";
import type { Mirrors } from "../../adapters/kube/mirrors.ts";
import { NOT_ROUTINE, RecentEvents } from "../../adapters/kube/recent-events.ts";
import type { ApiTarget } from "../../adapters/kube/transport.ts";
import { isDryRun } from "../../core/attachment/repairs.ts";
import { type EventDetails, ownEvents } from "../../core/facts/events.ts";
import { readStorageClass } from "../../core/facts/lifecycle.ts";
import { MultiMap } from "../../core/facts/multimap.ts";
import { placeOf } from "../../core/findings/lead.ts";
import { isInScope, pendingStall } from "../../core/findings/lifecycle/pending.ts";
import {
  problemsOfClaim,
  problemsOfEvent,
  problemsOfPod,
  problemsOfPv,
} from "../../core/findings/lifecycle/problems.ts";
import { inOrder, type LifecycleView, lifecycleView, type Node, type Pod } from "../../core/findings/lifecycle/view.ts";
import type { Problem } from "../../core/findings/problems.ts";
import { sleep } from "../../util/timers.ts";
import { OpenFindings } from "../loop/open-findings.ts";
import type { OpenFinding } from "../ports/telemetry.ts";
import type { WatchParts } from "./watch-parts.ts";

const PERIOD_MS = 10_000;
/** In a large outage the pause is at least this many times as long as a survey took, which leaves time for failovers. */
const REST_FACTOR = 10;
const TURN_MS = 20;
const ASK_AGAIN_MS = 300_000;

/** The mirrors must keep the details of unsettled objects. */
interface LifecycleParts extends WatchParts {
  /** The engine's open findings, which may explain one of ours. */
  ofAttachments(): readonly OpenFinding[];
}

/** Surveys at intervals, since these findings open after minutes and each rests on objects of many kinds. */
export class LifecycleWatch {
  readonly #parts: LifecycleParts;
  readonly #findings: OpenFindings;
  readonly #events = new RecentEvents((event) => this.#isAboutUnsettled(event));
  readonly #classes = new Mirror((object, id) => ({ ...id, ...readStorageClass(object) }), { changed: () => {} });
  readonly #watches = new Map<string, ListWatch>();
  /** Where the last survey found problems, so that the next can close their findings. */
  #places: ReadonlySet<string> = new Set();
  #turnBeganMs = 0;

  constructor(parts: LifecycleParts) {
    this.#parts = parts;
    // A dry run writes nothing, not even Events.
    this.#findings = new OpenFindings(parts.log, (notice) => isDryRun(parts.policy) || parts.tell(notice));
  }

  findings(): readonly OpenFinding[] {
    return this.#findings.open(this.#parts.client.time.nowMs());
  }

  /** Call it once the mirrors are full. It ends with its clock. */
  async run(): Promise<never> {
    const { clock, isActive } = this.#parts;
    const events = { resource: "events", query: { fieldSelector: NOT_ROUTINE } } as const;
    const followed = Promise.all([
      this.#follow(events, this.#events, "failing mounts go unnoticed, and other findings lack their error"),
      this.#follow({ resource: "storageclasses" }, this.#classes, "findings say less about why a claim is not bound"),
    ]);
    await Promise.race([followed, sleep(clock, PERIOD_MS)]);
    for (;;) {
      const beganMs = clock.monotonicMs();
      this.#events.prune();
      if (isActive()) await this.#survey();
      await sleep(clock, Math.max(PERIOD_MS, (clock.monotonicMs() - beganMs) * REST_FACTOR));
    }
  }

  /** Settles with the first list, or its denial: a role from an earlier release lacks these permissions. */
  #follow(target: ApiTarget, follower: Follower, loss: string): Promise<void> {
    const { clock, log } = this.#parts;
    return new Promise((resolve) => {
      const keepFollowing = async (): Promise<never> => {
        for (let hasWarned = false; ; hasWarned = true) {
          const watch = new ListWatch({ ...this.#parts, isAdvisory: true }, target, follower);
          void watch.synced.then(() => this.#watches.set(target.resource, watch)).then(() => resolve());
          const denial = await watch.run();
          this.#watches.delete(target.resource);
          if (!hasWarned) log.warn({}, `${denial}. Without it, ${loss}`);
          resolve();
          await sleep(clock, ASK_AGAIN_MS);
        }
      };
      void keepFollowing();
    });
  }

  #isAboutUnsettled({ kind, about }: EventDetails): boolean {
    const { pods, persistentvolumeclaims, persistentvolumes } = this.#parts.mirrors;
    const isUnsettled = (claimKey: string): boolean => persistentvolumeclaims.get(claimKey)?.progress !== undefined;
    const pod = kind === "Pod" ? pods.get(about) : undefined;
    // The kubelet tells a running pod when its filesystem does not grow.
    if (pod) return (pod.startup ?? pod.ending) !== undefined || pod.claims.some(({ key }) => isUnsettled(key));
    if (kind === "PersistentVolume") return persistentvolumes.get(about)?.progress !== undefined;
    return kind === "StatefulSet" || (kind === "PersistentVolumeClaim" && isUnsettled(about));
  }

  async #survey(): Promise<void> {
    const { mirrors, policy, client, clock, ofAttachments } = this.#parts;
    this.#turnBeganMs = clock.monotonicMs();
    const allPods = mirrors.pods.all();
    const pods = allPods.filter(({ startup, ending }) => startup ?? ending);
    const claims = mirrors.persistentvolumeclaims.all().filter(({ progress }) => progress);
    const pvs = mirrors.persistentvolumes.all().filter(({ progress }) => progress);
    const refusals = this.#events.ofKind("StatefulSet");
    if (pods.length + claims.length + pvs.length + refusals.length + this.#places.size === 0) return;
    const inQuestion = new Set([...claims, ...pods.flatMap((pod) => pod.claims)].map(({ key }) => key));
    const view = this.#view(allPods, inQuestion);

    const byPlace = new MultiMap<Problem>();
    const add = (problems: readonly Problem[]): void => {
      for (const problem of problems) if (isInScope(problem, policy, view)) byPlace.add(placeOf(problem), problem);
    };
    await this.#forEach(pods, (pod) => add(problemsOfPod(pod, view)));
    await this.#forEach(claims, (claim) => add(problemsOfClaim(claim, view)));
    await this.#forEach(pvs, (pv) => add(problemsOfPv(pv, view)));
    await this.#forEach(refusals, (event) => add(problemsOfEvent(event, view, client.time.nowMs())));

    const places = new Set(byPlace.keys());
    const byNode = new MultiMap<OpenFinding>();
    for (const finding of places.size > 0 ? ofAttachments() : []) byNode.add(finding.node, finding);
    await this.#forEach(new Set([...this.#places, ...places]), (place) => {
      const problems = byPlace.get(place);
      const nowMs = client.time.nowMs();
      const found = pendingStall(problems, byNode.get(problems[0]?.nodeName ?? ""), view, { nowMs, policy });
      this.#findings.update(place, found ? [found] : [], [], nowMs);
    });
    this.#places = places;
  }

  /** Yields to the event loop as it goes. An object that a test cannot cope with costs only its own finding. */
  async #forEach<Item>(all: Iterable<Item>, visit: (item: Item) => void): Promise<void> {
    const { clock, log } = this.#parts;
    const errors = new Set<string>();
    for (const item of all) {
      try {
        visit(item);
      } catch (error) {
        errors.add(String(error));
      }
      if (clock.monotonicMs() - this.#turnBeganMs < TURN_MS) continue;
      await sleep(clock, 0);
      this.#turnBeganMs = clock.monotonicMs();
    }
    for (const error of errors) log.error({ error }, "internal error in a survey");
  }

  /** To save time, its `usersOf` knows only the claims in `claimKeys`. */
  #view(pods: ReturnType<Mirrors["pods"]["all"]>, claimKeys: ReadonlySet<string>): LifecycleView {
    const { cluster, mirrors } = this.#parts;
    const users = new MultiMap<Pod>();
    for (const pod of pods) for (const { key } of pod.claims) if (claimKeys.has(key)) users.add(key, pod);
    const isFollowed = (resource: string): boolean => {
      const watch = this.#watches.get(resource);
      return watch !== undefined && watch.problem === undefined;
    };
    return lifecycleView({
      cluster,
      knows: (kind) =>
        kind === "events" ? isFollowed(kind) && this.#events.isComplete : kind !== "storageclasses" || isFollowed(kind),
      claim: (key) => mirrors.persistentvolumeclaims.get(key),
      pv: (name) => mirrors.persistentvolumes.get(name),
      usersOf: (key) => inOrder(users.get(key)),
      eventsOf: (object, kind) => ownEvents(this.#events.about(object.key), object, kind),
      nodes: mirrors.nodes.all().filter((node): node is Node => node.labels !== undefined),
      pvs: mirrors.persistentvolumes.all(),
      storageClasses: this.#classes.all(),
      pluginPods: pods.flatMap(({ plugin }) => plugin ?? []),
    });
  }
}
