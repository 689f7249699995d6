import { randomUUID } from "node:crypto";
import type { V1Pod } from "@kubernetes/client-node";
import type { UnmountStep } from "../../lab/kubelet.ts";
import { MANAGED_ANNOTATION } from "../../lab/kubelet.ts";
import type { Lab } from "../../lab/lab.ts";
import type { Volume } from "../../lab/volume.ts";
import { sleep, until } from "../../lab/wait.ts";
import { type RealMachine, STATUS_PERIOD_MS } from "./machine.ts";
import { type Report, reportIn, type Subject } from "./subject.ts";

type Node = Pick<RealMachine, "name" | "machine">;
interface Hands extends Pick<Subject, "isMounted" | "unjam" | "restart" | "reboot"> {
  jam(step: UnmountStep): unknown;
  stuck(): Promise<unknown>;
}

/** Lists a volume that is never attached and drops it again, which takes a kubelet two reports. */
export async function kubeletBarrier(lab: Lab, node: { name: string }) {
  const volume = await lab.volume();
  const isListed = () => lab.nodes.get(node.name)?.status?.volumesInUse?.includes(volume.disk.uniqueName);
  const pod = await lab.pod(node, volume);
  await until(`${node.name} lists a new volume`, isListed);
  await lab.deletePod(pod, { force: true });
  await until(`${node.name} drops it again`, () => !isListed());
}

async function onApiServer(lab: Lab, node: Node, handsFor: (volume: Volume) => Hands): Promise<Subject> {
  const { api } = lab;
  const volume = await lab.volume();
  const { uniqueName } = volume.disk;
  await lab.leaveAttached(volume, node as never, "reported");
  const pod: V1Pod = await lab.running(await lab.pod(node, volume));
  const reports: Report[] = [];
  await until("the volume is in use", () => lab.nodes.get(node.name)?.status?.volumesInUse?.includes(uniqueName));
  lab.nodes.onChange((now) => now?.metadata?.name === node.name && reports.push(reportIn(now, uniqueName)));
  const report = async () => {
    const now = await api.get("nodes", node.name);
    return now && reportIn(now, uniqueName);
  };
  const hands = handsFor(volume);
  return {
    ...hands,
    reports,
    report,
    until: (what, check) => until(what, check, { everyMs: 100 }),
    // With no Node there is nowhere to see a report, so only its turns can be waited out.
    settle: async () => ((await report()) ? kubeletBarrier(lab, node) : sleep(3 * STATUS_PERIOD_MS)),
    async deletePod(stuckAt) {
      await hands.jam(stuckAt);
      await lab.deletePod(pod, { force: true });
      await hands.stuck();
    },
    deleteNode: () => lab.deleteNode(node),
    setEntry: (present) =>
      api.patchStatus("nodes", node.name, { volumesAttached: present ? [{ name: uniqueName, devicePath: "" }] : null }),
    annotate: (value) => api.patch("nodes", node.name, { metadata: { annotations: { [MANAGED_ANNOTATION]: value } } }),
  };
}

export async function labSubject(lab: Lab) {
  const kubelet = await lab.node(`stand-in-${randomUUID()}`);
  let unstick = () => {};
  return onApiServer(lab, kubelet, (volume) => ({
    isMounted: async () => volume.disk.mountedOn.has(kubelet.machine),
    jam(step) {
      unstick = kubelet.stickOnUnmount(volume, step);
    },
    // It tries to unmount as soon as it sees that the pod has gone.
    stuck: () => until("the pod is gone", () => !lab.pods.all().some((pod) => pod.spec?.nodeName === kubelet.name)),
    unjam: () => unstick(),
    restart: () => kubelet.restart(),
    reboot: () => kubelet.powerOff().then(() => kubelet.restart()),
  }));
}

export function realSubject(lab: Lab, machine: RealMachine) {
  return onApiServer(lab, machine, (volume) => ({
    isMounted: async () => (await machine.mountsOf(volume)).length > 0,
    jam: (step) => machine.jam(volume, step),
    stuck: () => machine.stuck(),
    unjam: () => machine.unjam(),
    restart: () => machine.restartKubelet(),
    reboot: () => machine.reboot(),
  }));
}
