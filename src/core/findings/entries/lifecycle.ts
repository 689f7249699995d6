// Before the attach and after it. These words are the general ones: each test brings those of the cause that it finds.

import * as run from "../commands.ts";
import type { Entry } from "../entry.ts";
import { unboundClaim } from "../lifecycle/binding.ts";
import { heldClaim, heldPv } from "../lifecycle/deletion.ts";
import { missingClaims, refusedClaim } from "../lifecycle/missing-claims.ts";
import { failedMounts } from "../lifecycle/mounting.ts";
import { stalledResize } from "../lifecycle/resizing.ts";
import { unschedulable } from "../lifecycle/scheduling.ts";
import { step } from "../words.ts";

export const LIFECYCLE = {
  "claim-missing": {
    broken: "claim",
    ofPod: missingClaims,
    ofEvent: refusedClaim,
    words: () => ({
      summary: "A pod names a claim that does not exist.",
      next: "The pod stays Pending until a claim of that name exists in its namespace.",
      steps: [step("Create the claim, from a snapshot or backup if it had data, or correct the pod's claimName.")],
      unsafe: "Creating an empty claim in place of one that had data. The application would start with none.",
    }),
  },

  "claim-unbound": {
    broken: "claim",
    ofClaim: unboundClaim,
    words: ({ claim }) => ({
      summary: "A claim is not bound to a volume.",
      next: "The claim stays Pending, and so does any pod that uses it.",
      steps: [step("Clear what the binder or the provisioner reports on the claim:", run.describeClaim(claim))],
      unsafe: "Deleting a PV to make way, which can delete its data.",
    }),
  },

  unschedulable: {
    broken: "node",
    ofPod: unschedulable,
    words: () => ({
      summary: "The scheduler cannot place a pod because of its volumes.",
      next: "The pod stays Pending until a node suits both it and its volumes.",
      steps: [step("Give the pod a node that suits all its volumes, or volumes that suit one node.")],
      unsafe: "Setting nodeName or changing zone labels, or deleting a claim that has data.",
    }),
  },

  "stuck-mount": {
    broken: "node",
    ofPod: failedMounts,
    words: () => ({
      summary: "The kubelet cannot mount a volume.",
      next: "The kubelet tries again every two minutes, for ever. The pod is not moved.",
      steps: [step("Fix what the error reports. The logs of the kubelet and the node plugin say more.")],
      unsafe: "Detaching or formatting the disk, or making the claim again. None of them mends a mount.",
    }),
  },

  "stuck-resize": {
    broken: "claim",
    ofClaim: stalledResize,
    words: () => ({
      summary: "A claim has not grown to the size that it asks for.",
      next: "The volume goes on working at its old size.",
      steps: [step("Clear what the driver reports, or start or restart the pod if the filesystem waits for a mount.")],
      unsafe: "Editing the PV's capacity, after which nothing grows the disk, or deleting the claim.",
    }),
  },

  "stuck-deletion": {
    broken: "claim",
    ofClaim: heldClaim,
    ofPv: heldPv,
    words: () => ({
      summary: "A claim or PV does not go away.",
      next: "It stays until what holds it lets go.",
      steps: [
        step("Remove what holds it: the pods that name the claim, an attachment, a snapshot or the driver's error."),
      ],
      unsafe: "Removing its finalizers, which can delete a disk that is in use, or leave one that nothing records.",
    }),
  },
} satisfies Record<string, Entry>;
