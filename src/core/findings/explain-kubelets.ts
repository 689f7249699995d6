// The words for a kubelet that contradicts an operator, and for one that cannot speak for a mount.

import type { Placement } from "../attachment/placement.ts";
import { isUnknownToKubelet } from "../evidence/forgetting.ts";
import type { NodeFacts } from "../facts/objects.ts";
import { ANNOTATION } from "../facts/records.ts";
import { BRIEFLY_MS, type Cause, cause, OPERATION_MS } from "./cause.ts";
import { quoted } from "./shell.ts";

/** Longer than it takes to see that a Lease stands still. */
const SILENCE_MS = 15_000;

export function nodeAlive(placement: Placement): Cause {
  return cause(placement, "node-alive", SILENCE_MS, () => {
    const { lease, leaseRead } = placement.nodeView;
    const sign = lease && !leaseRead?.isDenied ? "its kubelet renews its Lease" : "its Node is Ready";
    const grant = leaseRead?.isDenied
      ? ' mooring cannot read the Lease, so it waits for NotReady: grant it "get" on leases in kube-node-lease.'
      : "";
    return [
      `Someone has called ${placement.nodeName} out of service, but ${sign}, so its machine may be writing to the volume.`,
      `The volume leaves once the kubelet has unmounted it. If it cannot, stop the machine, and the volume then moves within seconds.${grant}`,
    ];
  });
}

/** To run on the machine. A staging directory is named by a hash of the handle, so the command computes that. */
export function findMountsCommand({ volume, source }: Placement): string {
  const digest = `"$(printf %s ${quoted(volume.handle)} | sha256sum | cut -c1-64)"`;
  const patterns = [
    volume.kind === "csi" ? digest : quoted(`/${volume.driver}/`),
    ...(source?.pv ? [quoted(`/${source.pv.key}`)] : []),
  ];
  return `grep -F ${patterns.map((pattern) => `-e ${pattern}`).join(" ")} /proc/1/mounts`;
}

/** The word names this run of the kubelet, so that it cannot vouch for a mount that a later one forgets. */
export function foundUnmountedCommand({ attachment, heldThrough }: Placement, node: NodeFacts): string {
  const object = attachment ? `volumeattachment ${quoted(attachment.key)}` : `pv ${quoted(heldThrough?.key ?? "")}`;
  return `kubectl annotate ${object} --overwrite ${ANNOTATION.foundUnmounted}=${quoted(node.kubelet.id)}`;
}

export function forgottenMount(placement: Placement, node: NodeFacts): Cause {
  return cause(placement, "forgotten-mount", isUnknownToKubelet(placement, node) ? BRIEFLY_MS : OPERATION_MS, () => [
    `The kubelet on ${placement.nodeName} has restarted, and may have forgotten the volume while it was still mounted.`,
    `It stays until mooring's agent has looked on that machine, or the machine reboots. Or look there yourself: ${findMountsCommand(placement)}. ` +
      `Once nothing of this volume is mounted, run: ${foundUnmountedCommand(placement, node)}`,
  ]);
}
