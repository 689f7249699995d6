import { namespaceOf } from "../../../snapshot/snapshot.ts";
import type { Leaver } from "../await/records.ts";
import { type Context, warn } from "../context.ts";
import { admit, byText, isLongDeleted } from "../plan/filters.ts";
import { Owners, whyNotReplaced } from "../watch/owners.ts";
import type { Pod } from "../watch/pod.ts";

/** The node's pods: those that have to go, and those that stay. Late arrivals are sorted as they come. */
export class Roster {
  readonly leavers: Leaver[] = [];
  /** Why some pods cannot be taken, one line each. */
  readonly refusals: string[] = [];
  readonly #context: Context;
  readonly #owners: Owners;
  readonly #seen = new Set<string>();
  readonly #staying = new Set<string>();

  constructor(context: Context) {
    this.#context = context;
    this.#owners = new Owners(context);
  }

  get staying(): readonly Pod[] {
    return this.#residents().filter(({ uid }) => this.#staying.has(uid));
  }

  /** Gives whether every pod on the node is sorted, which waits for its controller and its claims to be read. */
  update(): boolean {
    const { view } = this.#context;
    const residents = this.#residents();
    const newcomers = residents.filter(({ uid }) => !this.#seen.has(uid));
    for (const { key, storage } of newcomers) if (storage) view.followNamespace(namespaceOf(key));
    const isKnown = newcomers.map((pod) => this.#owners.of(pod)).every(Boolean) && view.isSynced;
    const present = new Map(residents.map((pod) => [pod.uid, pod]));
    for (const leaver of this.leavers) this.#follow(leaver, present.get(leaver.pod.uid));
    if (isKnown && newcomers.length > 0) this.#sort(newcomers);
    return isKnown;
  }

  #residents(): readonly Pod[] {
    const { view, nodeName } = this.#context;
    return view.residents(nodeName).all();
  }

  #follow(leaver: Leaver, pod: Pod | undefined): void {
    const { request, client, emit } = this.#context;
    if (leaver.state === "gone") return;
    leaver.pod = pod ?? leaver.pod;
    const isUnasked = !leaver.isTouched && leaver.state === "waiting";
    if (!pod || pod.deletedMs !== undefined) {
      leaver.wasLeaving ||= isUnasked;
      leaver.beganAtMs ??= this.#context.clock.monotonicMs();
    }
    if (!pod) {
      const how = leaver.isForced ? "force-deleted" : request.disableEviction ? "deleted" : "evicted";
      if (!isUnasked && leaver.state !== "skipped") emit({ type: "gone", pod: leaver.pod.key, how });
      leaver.state = "gone";
    } else if (leaver.state === "leaving" && isLongDeleted(pod, request, client.time.nowMs())) {
      leaver.state = "skipped";
      emit({ type: "skipped", pod: pod.key });
    }
  }

  #sort(newcomers: readonly Pod[]): void {
    const { request, client } = this.#context;
    const warnings: [string, string][] = [];
    const refusals: [string, string][] = [];
    for (const pod of newcomers.toSorted((one, other) => (one.key < other.key ? -1 : 1))) {
      const owner = this.#owners.of(pod) ?? { is: "unknown" };
      const isSkipped = request.selectsPod(pod.labels) && isLongDeleted(pod, request, client.time.nowMs());
      const admission = isSkipped ? { pod: "goes" as const } : admit(pod, owner, request);
      this.#seen.add(pod.uid);
      if (this.#isReturn(pod) || admission.pod !== "goes") this.#staying.add(pod.uid);
      else this.#enrol(pod, isSkipped, whyNotReplaced(pod, owner));
      if (admission.pod === "refused") refusals.push([`cannot delete ${admission.why}`, pod.key]);
      else if (admission.warning) warnings.push([admission.warning, pod.key]);
    }
    this.refusals.push(...byText(refusals));
    if (warnings.length > 0 && refusals.length === 0) warn(this.#context, byText(warnings).join("; "));
  }

  #enrol(pod: Pod, isSkipped: boolean, unreplaced: string | undefined): void {
    this.leavers.push({
      pod,
      state: isSkipped ? "skipped" : "waiting",
      volumes: new Set(),
      unreplaced,
      wasLeaving: pod.deletedMs !== undefined,
      isTouched: false,
      isForced: false,
    });
  }

  /** Evicting a pod that a cordon does not keep away would go on for ever. */
  #isReturn(pod: Pod): boolean {
    const evicted = this.leavers.filter(({ isTouched, state }) => isTouched || state === "asking");
    const namesake = evicted.find((leaver) => leaver.pod.key === pod.key);
    const isSibling = ({ pod: { owner } }: Leaver): boolean =>
      owner?.kind !== "StatefulSet" && owner !== undefined && owner.uid === pod.owner?.uid;
    const siblings = evicted.filter(isSibling);
    const leaver =
      namesake ?? siblings.find(({ replacement }) => !replacement || replacement.uid === pod.uid) ?? siblings[0];
    if (!leaver) return false;
    const reason = `its replacement ${pod.key} landed on the same node${pod.toleratesCordon ? ", as it tolerates the cordon" : ""}`;
    leaver.replacement = pod;
    leaver.ending = { outcome: "returned", reason };
    warn(this.#context, `${leaver.pod.key} is not evicted again: ${reason}`);
    return true;
  }
}
