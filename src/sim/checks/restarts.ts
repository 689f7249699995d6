import type { KubeObject, Node, Pod } from "../api/objects.ts";
import { SECOND } from "../clock.ts";
import type { Story } from "../story/story.ts";
import { type Disk, needsProvider } from "../world/disk.ts";
import { NODE_LEASES } from "../world/heartbeats.ts";
import {
  isConnected,
  isYoungerThan,
  type Machine,
  reportsAttached,
  showsInUse,
  systemUuidOf,
} from "../world/machine.ts";
import { isRecoveringFromStop, mayMissNews } from "./blind-spots.ts";
import { CLOCK_RESOLUTION_MS } from "./grounds.ts";
import type { Ledger, Placement } from "./ledger.ts";

// When a kubelet's restart is a reason to wait. A pod that runs on through it must end that reason.

/** Time enough to notice a restart on a Node that was not Ready, and to look at its pods. */
const NOTICED_MS = 15 * SECOND;
/** A renewal this long after a report shows that the kubelet has registered, even if a timestamp has lost a second. */
const REGISTERED_MS = 3 * SECOND;
const FIRST_REPORT_MS = SECOND;
const CALM = new Set(["run", "stop", "finish", "restart-kubelet", "jam-unmounts", "lose-vol-data"]);

const isCalm = ({ steps }: Story): boolean => steps.every((step) => CALM.has(step.do));

const isMarked = (node: Node | undefined): boolean =>
  /^T/.test(node?.metadata.annotations?.["volumes.kubernetes.io/controller-managed-attach-detach"] ?? "");

const isInService = (pod: Pod | undefined): boolean =>
  pod?.status?.phase === "Running" && !pod.metadata.deletionTimestamp;
const endsRunning = (before: Pod, after: Pod | undefined): boolean => isInService(before) && !isInService(after);

export function watchRestarts(ledger: Ledger): void {
  const { api, volumes, story } = ledger.world;
  const startsSeen = new Map<Machine, number>();
  const deletedAtMs = new Map<string, number>();
  const podEndedAtMs = new Map<string | undefined, number>();
  api.store.observe((change) => {
    if (change.resource === "pods" && change.before && endsRunning(change.before, change.after))
      podEndedAtMs.set(change.before.spec.nodeName, ledger.nowMs);
    if (change.resource === "nodes" && !change.after) deletedAtMs.set(change.object.metadata.name, ledger.nowMs);
    else if (change.resource === "nodes" && change.after) {
      const machine = ledger.world.machineOf(change.after);
      for (const disk of volumes.disks)
        if (showsInUse(change.before, disk) && !showsInUse(change.after, disk))
          ledger.placement(disk, machine).droppedAtMs = ledger.nowMs;
      const { starts, isFirstOfBoot } = machine.kubeletRun;
      const isNews = starts > (startsSeen.get(machine) ?? starts);
      startsSeen.set(machine, starts);
      // A process that has not seen the Node both before and after a boot cannot tell it from a boot and a later restart.
      const lastShownMs = (change.before ? undefined : deletedAtMs.get(machine.nodeName)) ?? ledger.nowMs;
      // A Node's timestamp is too coarse to show that a pod which has just ended did not outlive its registration.
      const mayHaveOverlapped =
        !change.before && ledger.nowMs - (podEndedAtMs.get(machine.nodeName) ?? -Infinity) <= CLOCK_RESOLUTION_MS;
      const mayBeUnseen =
        isNews &&
        (mayHaveOverlapped ||
          mayMissNews(story, lastShownMs, ledger.nowMs + NOTICED_MS) ||
          isRecoveringFromStop(ledger.world));
      // A starting kubelet can set the annotation back after its first report, and after a first mark made in between.
      if (!isNews && isMarked(change.before) && !isMarked(change.after))
        for (const disk of volumes.disks.filter((one) => reportsAttached(change.after, one)))
          ledger.placement(disk, machine).doubt ??= { sinceMs: ledger.nowMs, isLasting: false };
      for (const disk of isNews ? volumes.disks : []) {
        const placement = ledger.placement(disk, machine);
        const isLasting = !reportsAttached(change.after, disk);
        const mayRemount =
          isLasting && ledger.claimants(disk, machine).some(({ pod }) => pod.status?.phase === "Running");
        placement.doubt =
          isFirstOfBoot && !mayRemount && !mayBeUnseen ? undefined : { sinceMs: ledger.nowMs, isLasting };
      }
    } else if (change.resource === "volumeattachments" && !change.before && change.after) {
      const [disk, machine] = [
        volumes.diskOfAttachment(change.after.metadata.name),
        ledger.machineAt(change.after.spec.nodeName),
      ];
      if (!disk || !machine || !seemsToHaveLostRecords(ledger, disk, machine)) return;
      const placement = ledger.placement(disk, machine);
      placement.doubt ??= { sinceMs: ledger.nowMs, isLasting: true };
      placement.announced ||= !story.guard && change.after.metadata.annotations?.["mooring/offered"] === "true";
    } else if (change.resource === "volumeattachments" && change.after?.status?.attached) {
      // Older than its Node and naming no other machine, it looks to a successor like one that an earlier Node had reported.
      const { name, annotations, creationTimestamp = "" } = change.after.metadata;
      const [disk, machine] = [volumes.diskOfAttachment(name), ledger.machineAt(change.after.spec.nodeName)];
      const isOlder = creationTimestamp < ((machine && ledger.nodeOf(machine))?.metadata.creationTimestamp ?? "");
      const uuid = annotations?.["mooring/system-uuid"];
      if (disk && machine && isOlder && (!uuid || uuid === systemUuidOf(machine)) && mayMissNews(story, ledger.nowMs))
        ledger.placement(disk, machine).doubt ??= { sinceMs: ledger.nowMs, isLasting: true };
    } else if (change.resource === "persistentvolumes" && !holderOf(change.before) && holderOf(change.after)) {
      // A reader leaves no record that could show its pod's status to be an earlier machine's.
      const disk = volumes.all.find(({ pvName }) => pvName === change.object.metadata.name)?.disk;
      const machine = ledger.machineAt(holderOf(change.after) ?? "");
      if (disk?.sharedForReading && machine && runsOlderPod(ledger, disk, machine))
        ledger.placement(disk, machine).doubt ??= { sinceMs: ledger.nowMs, isLasting: true };
    } else if (change.resource === "pods" && change.before?.status?.phase === "Running" && isCalm(story)) {
      const { metadata, spec } = change.before;
      for (const { disk } of metadata.deletionTimestamp ? [] : volumes.ofPod(change.before)) {
        for (const placement of ledger.placementsAt(disk, spec.nodeName ?? "")) {
          const ranOn = placement.doubt?.isLasting === false && ledger.nowMs - placement.doubt.sinceMs > NOTICED_MS;
          if (ranOn && ledger.nowMs - ledger.runningSinceMs(change.before) > NOTICED_MS) placement.doubt = undefined;
        }
      }
    }
  });
}

/** Nothing tells this new machine from one that has a mount, and whose records were destroyed. */
function seemsToHaveLostRecords(ledger: Ledger, disk: Disk, machine: Machine): boolean {
  const node = ledger.nodeOf(machine);
  if (!node) return false;
  // The node ID that would show a clone went with the object that a person deleted.
  const isItsOriginal = (other: Placement): boolean =>
    other.machine !== machine && systemUuidOf(other.machine) === systemUuidOf(machine);
  if (ledger.placementsAt(disk, machine.nodeName).some((other) => other.tampered && isItsOriginal(other))) return true;
  return mayMissNews(ledger.world.story, ledger.nowMs, ledger.nowMs) && runsOlderPod(ledger, disk, machine);
}

function runsOlderPod(ledger: Ledger, disk: Disk, machine: Machine): boolean {
  const node = ledger.nodeOf(machine);
  return ledger
    .claimants(disk, machine)
    .some(({ pod }) => node && pod.status?.phase === "Running" && isYoungerThan(node, pod));
}

function holderOf(pv: KubeObject | undefined): string | undefined {
  return /"node":"([^"]+)"/.exec(pv?.metadata.annotations?.["mooring/holder"] ?? "")?.[1];
}

/**
 * A kubelet that fell silent as soon as it had reported Ready may be a new one that never got to register. That casts doubt
 * on what left its list just then, and on everything for a process that did not see the list before.
 */
function mayHaveDiedUnregistered(ledger: Ledger, { machine, droppedAtMs = 0 }: Placement): boolean {
  const turnedReadyAtMs = ledger.standing(machine)?.turnedReadyAtMs;
  if (turnedReadyAtMs === undefined || !machine.heartbeats || isConnected(machine)) return false;
  const leftJustThen = droppedAtMs >= turnedReadyAtMs && droppedAtMs <= turnedReadyAtMs + FIRST_REPORT_MS;
  const isInDoubt = leftJustThen || mayMissNews(ledger.world.story, turnedReadyAtMs);
  // A restore of etcd can erase a renewal.
  const lease = ledger.world.api.store.get("leases", `${NODE_LEASES}/${machine.nodeName}`);
  const { renewTime } = (lease?.spec ?? {}) as { renewTime?: string };
  const storedMs = renewTime ? ledger.msOf(renewTime) - machine.clockSkewMs : Number.POSITIVE_INFINITY;
  return Math.min(machine.heartbeats.lastMs, storedMs) < turnedReadyAtMs + REGISTERED_MS && isInDoubt;
}

/** Nothing that a process can see says whether a restarted kubelet left the disk mounted. */
export function mayBeForgotten(ledger: Ledger, placement: Placement): boolean {
  if (mayHaveDiedUnregistered(ledger, placement)) return true;
  const { disk, machine, doubt } = placement;
  const { world } = ledger;
  const hasAgentsWord = world.story.agents && disk.driver && isConnected(machine) && !machine.mounts.has(disk);
  const lostData = world.kubeletAt(machine.nodeName)?.lostData;
  // An agent cannot rule a volume out while there is a mount that it cannot name.
  const isBaffled = [...machine.mounts].some((other) => needsProvider(other) && lostData?.has(other));
  return doubt !== undefined && !(hasAgentsWord && !isBaffled);
}
