// What the tests of holds share.
import { expect } from "vitest";
import type { Kubelet } from "../lab/kubelet.ts";
import type { Lab } from "../lab/lab.ts";
import type { Mooring } from "../lab/mooring.ts";
import { Program } from "../lab/processes.ts";
import { STOCK_CONTROLLER } from "../lab/stock.ts";
import type { Volume } from "../lab/volume.ts";

export interface Case {
  node: Kubelet;
  volume: Volume;
}

/** Kubernetes' own controller with its default settings, under the account that the admission policies bind. */
export async function startBoundStock(lab: Lab) {
  lab.truth.besideGuard = true;
  const stock = lab.controllerManager([STOCK_CONTROLLER], ["--use-service-account-credentials"]);
  await Promise.all(lab.drivers.map((driver) => lab.attacher({ drivers: [driver] })));
  return stock;
}

export async function inForce(guard: Mooring) {
  await guard.logged("holds are in force");
  return guard;
}

/** As the node's agent would write it. */
export function reportMounts(lab: Lab, node: Kubelet, volumes: Volume[]) {
  const report = JSON.stringify({ version: 1, mounted: volumes.map(({ disk }) => disk.uniqueName) });
  return lab.api.patch("nodes", node.name, { metadata: { annotations: { "mooring/mounts": report } } });
}

export async function holdOf(lab: Lab, { node, volume }: Case) {
  return (await lab.attachment(volume, node))?.metadata?.labels?.["mooring/hold"];
}

export function held(lab: Lab, one: Case, as = /^slot-/) {
  const isHeld = async () => as.test((await holdOf(lab, one)) ?? "");
  return lab.until(`${one.volume.name} is held as ${as}`, isHeld, { everyMs: 200 });
}

/** Its pod goes, its unmount sticks, and the kubelet restarts and forgets it. Gives the way to unmount it after all. */
export async function forget(lab: Lab, { node, volume, pod }: Case & { pod: Parameters<Lab["deletePod"]>[0] }) {
  await reportMounts(lab, node, [volume]);
  node.stickOnUnmount(volume, "unstage");
  await lab.deletePod(pod);
  await held(lab, { node, volume });
  await node.restart();
  return async () => {
    volume.disk.mountedOn.delete(node.machine);
    await reportMounts(lab, node, []);
  };
}

/** Kubernetes' own controller has tried to delete the VolumeAttachment, and gives what it was told. */
export function refusal(lab: Lab, stock: Program, { node, volume }: Case) {
  const name = volume.disk.attachmentName(node.name);
  const find = () => stock.lines.findLast((line) => line.includes(name) && line.includes("-hold-detach'"));
  return lab.until(`the detach of ${volume.name} is refused`, find, { everyMs: 200 });
}

/** The pod that waits elsewhere has been refused the volume, and gives the Event that says so. */
export function attachRefusal(lab: Lab, pod: Parameters<Lab["events"]>[0]) {
  const find = async () =>
    (await lab.events(pod, "FailedAttachVolume")).find(({ message }) => message?.includes("mooring holds"))?.message;
  return lab.until("the second attach is refused", find, { everyMs: 200 });
}

export async function expectKept(lab: Lab, { node, volume }: Case) {
  const attachments = (await lab.api.list("volumeattachments"))
    .filter(({ spec }) => spec.source.persistentVolumeName === volume.name)
    .map(({ spec, metadata }) => [spec.nodeName, metadata?.deletionTimestamp]);
  expect({ attachments, calls: volume.calls }, node.name).toEqual({
    attachments: [[node.name, undefined]],
    calls: [`publish ${node.name}`],
  });
}

/** Pastes the command that a refusal gives. */
export async function endByCommand(lab: Lab, said: string) {
  const args = /kubectl (label .*? --overwrite)/.exec(said)?.[1]?.split(" ") ?? [];
  const flags = [`--kubeconfig=${lab.plane.adminKubeconfig}`, `--cache-dir=${lab.scratch.path}`];
  const kubectl = lab.own(new Program(lab.plane.programs.kubectl, [...flags, ...args]));
  await kubectl.exited;
  expect(kubectl.lines.join("\n")).toMatch(/ labeled/);
}

export function taintAsAzure(lab: Lab, node: Kubelet) {
  const taints = [
    { key: "node.cloudprovider.kubernetes.io/shutdown", effect: "NoSchedule" },
    { key: "node.kubernetes.io/out-of-service", effect: "NoExecute" },
  ];
  return lab.api.patch("nodes", node.name, { spec: { taints } });
}
