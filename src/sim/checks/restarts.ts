import { SECOND } from "../clock.ts";
import type { Story } from "../story/story.ts";
import { needsProvider } from "../world/disk.ts";
import { isConnected, type Machine, reportsAttached } from "../world/machine.ts";
import type { Berth, Ledger } from "./ledger.ts";

// When a kubelet's restart is a reason to wait. A pod that runs on through it must end that reason.

/** Time enough to notice a restart on a Node that was not Ready, and to look at its pods. */
const NOTICED_MS = 15 * SECOND;
const CALM = new Set(["run", "stop", "finish", "restart-kubelet", "jam-unmounts", "lose-vol-data"]);

export interface Doubt {
  readonly sinceMs: number;
  /** The kubelet started without the entry, so no pod's running makes its list worth anything. */
  readonly isLasting: boolean;
}

const isCalm = ({ steps }: Story): boolean => steps.every((step) => CALM.has(step.do));

const BLINDING = /^(crash|restart|pause|api-outage|restore-etcd)$|-watch$/;

/** A process that did not see the machine boot cannot tell that from a boot and a later restart. */
const mayMissBoot = ({ steps }: Story): boolean => steps.some((step) => "on" in step || BLINDING.test(step.do));

export function watchRestarts(ledger: Ledger): void {
  const { api, volumes, story } = ledger.world;
  const startsSeen = new Map<Machine, number>();
  api.store.observe((change) => {
    if (change.resource === "nodes" && change.after) {
      const machine = ledger.world.machineOf(change.after);
      const { starts, isFirstOfBoot } = machine.kubeletRun;
      const isNews = starts > (startsSeen.get(machine) ?? starts);
      startsSeen.set(machine, starts);
      for (const disk of isNews ? volumes.disks : []) {
        const berth = ledger.berth(disk, machine);
        const isLasting = !reportsAttached(change.after, disk);
        const mayRemount =
          isLasting && ledger.claimants(disk, machine).some(({ pod }) => pod.status?.phase === "Running");
        berth.doubt =
          isFirstOfBoot && !mayRemount && !mayMissBoot(story) ? undefined : { sinceMs: ledger.nowMs, isLasting };
      }
    } else if (change.resource === "volumeattachments" && change.after?.status?.attached && mayMissBoot(story)) {
      // Older than its Node and naming no machine, it looks to a successor like one that an earlier Node had reported.
      const { name, annotations, creationTimestamp = "" } = change.after.metadata;
      const [disk, machine] = [volumes.diskOfAttachment(name), ledger.machineAt(change.after.spec.nodeName)];
      const isOlder = creationTimestamp < ((machine && ledger.nodeOf(machine))?.metadata.creationTimestamp ?? "");
      if (disk && machine && isOlder && !annotations?.["mooring/system-uuid"])
        ledger.berth(disk, machine).doubt ??= { sinceMs: ledger.nowMs, isLasting: true };
    } else if (change.resource === "pods" && change.before?.status?.phase === "Running" && isCalm(story)) {
      const { metadata, spec } = change.before;
      for (const { disk } of metadata.deletionTimestamp ? [] : volumes.ofPod(change.before)) {
        for (const berth of ledger.berthsAt(disk, spec.nodeName ?? "")) {
          const ranOn = berth.doubt?.isLasting === false && ledger.nowMs - berth.doubt.sinceMs > NOTICED_MS;
          if (ranOn && ledger.nowMs - ledger.runningSinceMs(change.before) > NOTICED_MS) berth.doubt = undefined;
        }
      }
    }
  });
}

/** Nothing that a process can see says whether a restarted kubelet left the disk mounted. */
export function mayBeForgotten({ world }: Ledger, { disk, machine, doubt }: Berth): boolean {
  const hasAgentsWord = world.story.agents && disk.driver && isConnected(machine) && !machine.mounts.has(disk);
  const lostData = world.kubeletAt(machine.nodeName)?.lostData;
  // An agent cannot rule a volume out while there is a mount that it cannot name.
  const isBaffled = [...machine.mounts].some((other) => needsProvider(other) && lostData?.has(other));
  return doubt !== undefined && !(hasAgentsWord && !isBaffled);
}
