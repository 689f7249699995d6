import type { ApiRequest } from "../../adapters/kube/transport.ts";
import type { NodeResult } from "../../commands/drain/api.ts";
import { keyOf, type VolumeAttachment } from "../api/objects.ts";
import { MINUTE } from "../clock.ts";
import type { Drain } from "../story/story.ts";
import { isVouchedFor, reportsAttached } from "../world/machine.ts";
import type { Caller, Witness } from "../world/witness.ts";
import { describePlacement, type Judge } from "./judge.ts";
import type { Ledger, Placement } from "./ledger.ts";
import { isMachineOff } from "./power.ts";

/** Longer than it takes to notice a dead watch. */
const IDLE_MS = 4 * MINUTE;
const BLINDING = new Set(["api-outage", "provider-outage", "slow-readings", "partial-listings", "vanish"]);

type Sent = Partial<VolumeAttachment> & {
  readonly preconditions?: { readonly uid?: string };
  readonly deleteOptions?: { readonly preconditions?: { readonly uid?: string } };
};

/** Judges a drain's own requests, and its word that a machine is safe to delete. */
export class DrainChecks {
  readonly #ledger: Ledger;
  readonly #judge: Judge;
  #node = "";
  /** What was on the node when the drain last listed attachments. It cannot know of an attach that begins later. */
  #knowable: readonly Placement[] = [];
  #wasVouchedFor = false;
  #changedAtMs = 0;

  constructor(ledger: Ledger, judge: Judge) {
    this.#ledger = ledger;
    this.#judge = judge;
  }

  /** Keeps to itself the requests that only a drain makes, and passes on those of its guard. */
  beside(witness: Witness): Witness {
    const { world } = this.#ledger;
    world.api.store.observe(({ resource }) => {
      if (/^(pods|nodes|volumeattachments)$/.test(resource)) this.#changedAtMs = this.#ledger.nowMs;
      const node = world.api.store.get("nodes", this.#node);
      this.#wasVouchedFor ||= node !== undefined && isVouchedFor(node);
    });
    return {
      requestSent: (caller, request) =>
        (caller.role === "drain" && this.#judgeOwn(request)) || witness.requestSent(caller, request),
      requestServed: (caller, request) => {
        this.#noteServed(caller, request);
        witness.requestServed(caller, request);
      },
      callSent: (call) => witness.callSent(call),
      callAnswered: (call, result) => witness.callAnswered(call, result),
      attached: (disk, machine) => witness.attached(disk, machine),
      attachedByHand: (disk, machine) => witness.attachedByHand(disk, machine),
      detaching: (disk, machine) => witness.detaching(disk, machine),
      misbehaved: (rule, text) => witness.misbehaved(rule, text),
    };
  }

  began({ node }: Drain): void {
    const object = this.#ledger.world.api.store.get("nodes", node);
    this.#node = node;
    this.#wasVouchedFor = object !== undefined && isVouchedFor(object);
  }

  finished({ outcome, staying, remaining }: Omit<NodeResult, "node">): void {
    const { world, nowMs } = this.#ledger;
    const held = this.#held();
    const names = (list: NodeResult["staying"], { disk }: Placement): boolean =>
      list.some(({ volume }) => volume.includes(disk.name));
    const left = this.#knowable.find((placement) => held.includes(placement) && !names(staying, placement));
    if (outcome === "drained" && left) this.#judge.find("S6", `the drain succeeds with ${describePlacement(left)}`);
    if (outcome !== "timed-out" || world.story.steps.some((step) => BLINDING.has(step.do))) return;
    const hasPods = world.api.store.all("pods").some(({ spec }) => spec.nodeName === this.#node);
    const hasRecords = world.api.store.all("volumeattachments").some(({ spec }) => spec.nodeName === this.#node);
    const { volumesInUse = [], volumesAttached = [] } = world.api.store.get("nodes", this.#node)?.status ?? {};
    const isEmpty = !hasPods && !hasRecords && volumesInUse.length + volumesAttached.length + remaining.length === 0;
    if (nowMs - this.#changedAtMs < IDLE_MS) return;
    if (isEmpty) this.#judge.find("L2", `the drain times out, though ${this.#node} has long been empty`);
    const unnamed = held.find((placement) => !names([...remaining, ...staying], placement));
    if (unnamed) this.#judge.find("L3", `the drain times out without naming ${describePlacement(unnamed)}`);
  }

  /** The disks that the provider has on the node's machine, or that its kubelet may mount, as Kubernetes knows. */
  #held(): readonly Placement[] {
    const ledger = this.#ledger;
    const { provider, volumes } = ledger.world;
    const machine = ledger.machineAt(this.#node);
    if (!machine) return [];
    return volumes.disks
      .filter(
        (disk) =>
          reportsAttached(ledger.nodeOf(machine), disk) ||
          (provider.holds(disk, machine) && ledger.attachmentOf(disk, this.#node)),
      )
      .map((disk) => ledger.placement(disk, machine));
  }

  #noteServed({ role }: Caller, { verb, resource, query }: ApiRequest): void {
    // The check for a restore lists one object, which tells it nothing of the others.
    const isFirstPage = !query?.continue && !query?.fieldSelector && query?.limit !== "1";
    if (role === "drain" && verb === "list" && resource === "volumeattachments" && isFirstPage)
      this.#knowable = this.#held();
  }

  /** Gives whether the request is one of a drain's own. */
  #judgeOwn(request: ApiRequest): boolean {
    const { verb, resource, subresource } = request;
    const sent = (request.body ?? {}) as Sent;
    const annotations = resource === "volumeattachments" ? sent.metadata?.annotations : undefined;
    if (annotations?.["mooring/node-is-off"])
      this.#judge.find("S2", `the drain gives an operator's word on ${request.name}`);
    const isMarking = Boolean(annotations?.["mooring/seen-off"]);
    if (resource === "nodes") return verb === "patch" && "unschedulable" in (sent.spec ?? {});
    if (!isMarking && (resource !== "pods" || verb === "list")) return false;

    const ledger = this.#ledger;
    const pod = ledger.world.api.store.get("pods", keyOf(request));
    const uid = (sent.deleteOptions ?? sent).preconditions?.uid;
    if (!isMarking && uid === undefined)
      this.#judge.find("S3", `the drain evicts ${request.name} without naming its UID`);
    if (!isMarking && pod?.metadata.uid !== uid) return true;
    if (pod && pod.spec.nodeName !== this.#node)
      this.#judge.find("S3", `the drain evicts ${request.name} from another node`);
    const hasGround = ledger.world.machines.some(
      (machine) => machine.nodeName === this.#node && isMachineOff(ledger, machine),
    );
    if (!subresource && !hasGround && (isMarking || !this.#wasVouchedFor)) {
      this.#judge.find("S2", `the drain forces ${request.name} off ${this.#node} with no ground`);
    }
    return true;
  }
}
