import type { ApiRequest } from "../../adapters/kube/transport.ts";
import { keyOf, type Node, type VolumeAttachment } from "../api/objects.ts";
import { MINUTE } from "../clock.ts";
import {
  hasOwnTaint,
  isConnected,
  isVouchedFor,
  type Machine,
  registrationOf,
  systemUuidOf,
} from "../world/machine.ts";
import type { Caller } from "../world/witness.ts";
import { mayMissNews, SWEEP_MS } from "./blind-spots.ts";
import type { Breach } from "./breach.ts";
import { CLOCK_RESOLUTION_MS } from "./grounds.ts";
import { describePlacement, type Judge } from "./judge.ts";
import type { Ledger, Placement } from "./ledger.ts";
import { pvsOf } from "./obstacles.ts";
import { isOrphansRecord, isOurMachine, ORPHAN_AGE_MS, orphanGround, orphanGroundKnownTo } from "./orphans.ts";
import { isMachineOff, isProvablyOff } from "./power.ts";

/** Judges the writes that a controller and a guard share: taints, pod deletions and taking up an orphan. */
export class RepairChecks {
  readonly #ledger: Ledger;
  readonly #judge: Judge;
  /** A write that got no answer is repeated until it has one, so only its first sending is a decision. */
  readonly #judged = new Set<string>();
  readonly #failovers: { readonly caller: Caller; readonly machine: Machine; readonly atMs: number }[] = [];

  constructor(ledger: Ledger, judge: Judge) {
    this.#ledger = ledger;
    this.#judge = judge;
  }

  requestSent(caller: Caller, request: ApiRequest): void {
    const { verb, resource, subresource, body } = request;
    if (resource === "pods") this.#judgePodDeletion(caller, request);
    else if (resource === "nodes" && !subresource && (body as Partial<Node>).spec) this.#judgeTaints(caller, request);
    else if (resource === "volumeattachments" && verb === "create") this.#judgeOrphan(caller, body as VolumeAttachment);
  }

  nodeRead(name: string | undefined): void {
    for (const placement of this.#ledger.placements) {
      if (placement.machine.nodeName !== name) continue;
      placement.freeableWhenRead = orphanGround(this.#ledger, placement) === "unmounted" ? "unmounted" : undefined;
    }
  }

  #isFirst(write: string): boolean {
    return this.#judged.size < this.#judged.add(write).size;
  }

  #judgePodDeletion(caller: Caller, request: ApiRequest): void {
    const { world } = this.#ledger;
    const pod = world.api.store.get("pods", keyOf(request));
    const { preconditions } = request.body as { preconditions?: { uid?: string } };
    if (!pod || (preconditions?.uid ?? pod.metadata.uid) !== pod.metadata.uid || !this.#isFirst(`${pod.metadata.uid}`))
      return;
    const machine = this.#ledger.machineAt(pod.spec.nodeName ?? "");
    if (machine && isMachineOff(this.#ledger, machine)) return;
    if (!machine || !this.#isUnknownSuccessor(caller, machine))
      this.#judge.find("S2", `${caller.name} deletes pod ${pod.metadata.name}, whose machine is not off`);
  }

  /** It has taken the name of a machine that is off, has started nothing, and the caller cannot know of it. */
  #isUnknownSuccessor(caller: Caller, machine: Machine): boolean {
    const { machines, story } = this.#ledger.world;
    const isPredecessor = (other: Machine): boolean =>
      other !== machine && other.nodeName === machine.nodeName && other.power !== "on";
    const standing = this.#ledger.standing(machine);
    if (!standing || !machines.some(isPredecessor)) return false;
    if ((caller.told.nodes ?? 0) < standing.registeredAtVersion) return true;
    // Its Node came and went unseen, and the provider still answers for the machine before it.
    const { present, node, lostAtMs = 0 } = standing;
    const isUnseen = !present && !caller.nodesShown.has(registrationOf(node)) && mayMissNews(story, lostAtMs, lostAtMs);
    return (
      isUnseen &&
      machine.mounts.size === 0 &&
      machines.some((other) => isPredecessor(other) && isMachineOff(this.#ledger, other))
    );
  }

  #judgeTaints(caller: Caller, { name = "", body }: ApiRequest): void {
    const { world, nowMs } = this.#ledger;
    const node = world.api.store.get("nodes", name);
    const sent = body as Node;
    const version = node?.metadata.resourceVersion;
    if (!node || (sent.metadata.resourceVersion ?? version) !== version || !this.#isFirst(`${name} ${version}`)) return;
    const machine = world.machineOf(node);
    if (isVouchedFor(node) !== isVouchedFor(sent))
      this.#judge.find("S3", `${caller.name} changes an operator's taint on ${name}`);
    if (!hasOwnTaint(sent) || hasOwnTaint(node)) return;
    if (!isMachineOff(this.#ledger, machine))
      this.#judge.find("S2", `${caller.name} taints ${name}, whose machine is not off`);

    const earlier = this.#failovers.filter((failover) => failover.caller === caller);
    if (machine.power === "terminated" || earlier.some((failover) => failover.machine === machine)) return;
    this.#failovers.push({ caller, machine, atMs: nowMs });
    const recent = earlier.filter(({ atMs }) => nowMs - atMs < MINUTE - 3 * CLOCK_RESOLUTION_MS);
    if (recent.length >= (world.story.maxFailoversPerMinute ?? Number.POSITIVE_INFINITY)) {
      this.#judge.find("S2", `${caller.name} fails ${name} over, beyond the limit for one minute`);
    }
  }

  #judgeOrphan(caller: Caller, attachment: VolumeAttachment): void {
    const ledger = this.#ledger;
    const { volumes, provider } = ledger.world;
    if (!isOrphansRecord(attachment)) return;
    volumes.learnNodeName(attachment.spec.nodeName);
    const disk = volumes.diskOfAttachment(attachment.metadata.name);
    const machine = disk && ledger.machineNamedBy(disk, attachment);
    if (!disk || !machine || !disk.attachedTo.has(machine)) return;
    const placement = ledger.placement(disk, machine);
    const ageMs = provider.attachedForMs(disk, machine);
    if (!this.#isFirst(`${attachment.metadata.name} ${ledger.nowMs - ageMs}`)) return;
    const what = `${caller.name} takes ${describePlacement(placement)} for an orphan to free`;
    if (!disk.ours || !(isOurMachine(ledger, placement) || ledger.standing(machine)))
      this.#judge.find("S3", `${what}, though it is not ours`);
    else if (this.#listedForMs(placement) + CLOCK_RESOLUTION_MS < ORPHAN_AGE_MS)
      this.#judge.find("S2", `${what} before it is two minutes old`);
    else if (!orphanGroundKnownTo(caller, ledger, placement)) this.#judge.find("S2", `${what}, with no ground`);
  }

  /** Under an ID that is a name, a disk that passes to a new machine between two listings seems to have stayed. */
  #listedForMs({ disk, machine }: Placement): number {
    const ledger = this.#ledger;
    const { provider, story } = ledger.world;
    const ageMs = provider.attachedForMs(disk, machine);
    const wasJustReplaced = story.steps.some((step) => {
      const gapMs = ledger.nowMs - ageMs - step.atMs;
      return step.do === "replace-machine" && step.node === machine.nodeName && gapMs >= 0 && gapMs <= SWEEP_MS;
    });
    const earlier = ledger.world.machines.findLast((other) => other !== machine && other.nodeName === machine.nodeName);
    const hasPassed = disk.driver?.namesNodes && wasJustReplaced && earlier && provider.hasHad(disk, earlier);
    return hasPassed ? provider.attachedForMs(disk, earlier) : ageMs;
  }
}

/** Pods that still keep a volume on a machine that is known to be off. */
export function failoverDebt(ledger: Ledger, placement: Placement): Breach | undefined {
  const [claimant] = ledger
    .claimants(placement.disk, placement.machine)
    .filter(({ volume }) => ledger.world.volumes.resolves(volume));
  const attachment = ledger.attachmentOf(placement.disk, placement.machine.nodeName);
  const holder = (attachment && ledger.machineNamedBy(placement.disk, attachment)) ?? placement.machine;
  // Beside Kubernetes' controller no machine is on record, and an object older than its Node may be an earlier one's.
  const nodeCreated = ledger.nodeOf(placement.machine)?.metadata.creationTimestamp ?? "";
  if (ledger.world.story.guard && (attachment?.metadata.creationTimestamp ?? nodeCreated) < nodeCreated)
    return undefined;
  // With a driver that does not publish, only this says whose the attachment is.
  const uuid = attachment?.metadata.annotations?.["mooring/system-uuid"] ?? systemUuidOf(placement.machine);
  // With iSCSI and FC, only this does.
  const held = pvsOf(ledger.world, placement.disk).flatMap((pv) => pv?.metadata.annotations?.["mooring/holder"] ?? []);
  if (held.some((record) => !record.includes(systemUuidOf(placement.machine)))) return undefined;
  if (
    !claimant ||
    holder !== placement.machine ||
    uuid !== systemUuidOf(placement.machine) ||
    !isProvablyOff(ledger, placement)
  )
    return undefined;
  return {
    rule: "L2",
    text: `pod ${claimant.pod.metadata.name} still keeps ${describePlacement(placement)}, which is off`,
  };
}

export function taintDebts({ world }: Ledger): Breach[] {
  return world.api.store
    .all("nodes")
    .filter((node) => hasOwnTaint(node) && isConnected(world.machineOf(node)))
    .map(({ metadata }) => ({ rule: "L2", text: `${metadata.name} keeps our taint although its kubelet is back` }));
}
