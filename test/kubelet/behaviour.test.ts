// One suite for the real kubelet and for what stands in for it, so that they cannot drift apart.
import { describe, expect } from "vitest";
import { labSubject, realSubject } from "./rig/lab-subject.ts";
import { simSubject } from "./rig/sim-subject.ts";
import { sharedCluster } from "./rig/site.ts";
import type { Subject } from "./rig/subject.ts";

async function expectState(kubelet: Subject, expected: { mounted: boolean; inUse: boolean }) {
  await kubelet.settle();
  expect({ mounted: await kubelet.isMounted(), inUse: (await kubelet.report())?.inUse }).toEqual(expected);
}

async function unmounts(kubelet: Subject) {
  await kubelet.unjam();
  await kubelet.until("the volume is unmounted", async () => !(await kubelet.isMounted()));
  await expectState(kubelet, { mounted: false, inUse: false });
}

async function registersAgain(kubelet: Subject) {
  await kubelet.restart();
  await kubelet.until("the new Node is Ready", async () => (await kubelet.report())?.ready);
}

const BEHAVIOURS: Record<string, (kubelet: Subject) => Promise<void>> = {
  async "restarted under a healthy pod, it lists the volume until that is unstaged"(kubelet) {
    await kubelet.restart();
    await kubelet.settle();
    await kubelet.deletePod("unstage");
    await expectState(kubelet, { mounted: true, inUse: true });
    expect(kubelet.reports.filter(({ inUse }) => !inUse)).toEqual([]);
    await unmounts(kubelet);
  },

  async "restarted while unpublishing fails, it goes on listing the volume"(kubelet) {
    await kubelet.deletePod("unpublish");
    await kubelet.restart();
    await expectState(kubelet, { mounted: true, inUse: true });
    expect(kubelet.reports.filter(({ inUse }) => !inUse)).toEqual([]);
    await unmounts(kubelet);
  },

  async "restarted while unstaging fails, it forgets the volume and never unstages it"(kubelet) {
    await kubelet.deletePod("unstage");
    await expectState(kubelet, { mounted: true, inUse: true });
    await kubelet.restart();
    await expectState(kubelet, { mounted: true, inUse: false });
    await kubelet.unjam();
    await expectState(kubelet, { mounted: true, inUse: false });
  },

  async "only a start registers a deleted Node again, and without the mounts of departed pods"(kubelet) {
    const before = await kubelet.report();
    await kubelet.deleteNode();
    await kubelet.deletePod("unpublish");
    await kubelet.settle();
    expect(await kubelet.report()).toBeUndefined();
    await registersAgain(kubelet);
    await expectState(kubelet, { mounted: true, inUse: false });
    const after = await kubelet.report();
    expect(after?.uid).not.toBe(before?.uid);
    expect(after).toMatchObject({ bootID: before?.bootID, annotation: "true" });
    await kubelet.setEntry(true);
    await expectState(kubelet, { mounted: true, inUse: false });
    await unmounts(kubelet);
  },

  async "registered again under a running pod, it lists the volume only while the pod wants it"(kubelet) {
    await kubelet.deleteNode();
    await registersAgain(kubelet);
    await expectState(kubelet, { mounted: true, inUse: true });
    await kubelet.setEntry(true);
    await kubelet.settle();
    await kubelet.deletePod("unpublish");
    await expectState(kubelet, { mounted: true, inUse: false });
    await unmounts(kubelet);
  },

  async "restarted after the entry was withdrawn, it leaves the mount out until a start that finds the entry"(kubelet) {
    await kubelet.deletePod("unpublish");
    await kubelet.setEntry(false);
    await expectState(kubelet, { mounted: true, inUse: true });
    await kubelet.restart();
    await expectState(kubelet, { mounted: true, inUse: false });
    await kubelet.setEntry(true);
    await expectState(kubelet, { mounted: true, inUse: false });
    await kubelet.restart();
    await expectState(kubelet, { mounted: true, inUse: true });
    await unmounts(kubelet);
  },

  async "after a reboot it has a new boot ID, and drops a volume that was stuck"(kubelet) {
    const before = await kubelet.report();
    await kubelet.deletePod("unpublish");
    await kubelet.reboot();
    await expectState(kubelet, { mounted: false, inUse: false });
    expect((await kubelet.report())?.uid).toBe(before?.uid);
    expect(kubelet.reports.filter(({ inUse, bootID }) => !inUse && bootID === before?.bootID)).toEqual([]);
  },

  async "rebooted under a pod whose entry was withdrawn, it mounts without the entry and drops the volume early"(
    kubelet,
  ) {
    await kubelet.setEntry(false);
    await kubelet.reboot();
    await kubelet.until("the volume is mounted again", () => kubelet.isMounted());
    await kubelet.setEntry(true);
    await expectState(kubelet, { mounted: true, inUse: true });
    await kubelet.deletePod("unstage");
    await expectState(kubelet, { mounted: true, inUse: false });
    await unmounts(kubelet);
  },

  async "only a start resets the annotation, and on a Ready node before the list shrinks"(kubelet) {
    await kubelet.annotate("True");
    await kubelet.deletePod("unstage");
    await kubelet.settle();
    expect(await kubelet.report()).toMatchObject({ annotation: "True", inUse: true });
    await kubelet.restart();
    await kubelet.settle();
    expect(await kubelet.report()).toMatchObject({ annotation: "true", inUse: false });
    expect(kubelet.reports.filter(({ inUse, annotation }) => !inUse && annotation === "True")).toEqual([]);
  },
};

const test = sharedCluster();

describe("the simulator's stand-in", () => {
  for (const [name, behaviour] of Object.entries(BEHAVIOURS))
    test(name, async () => {
      for (let seed = 1; seed <= 20; seed++) await behaviour(await simSubject(seed));
    });
});

describe.concurrent("the lab's stand-in", () => {
  for (const [name, behaviour] of Object.entries(BEHAVIOURS))
    test(name, async ({ lab }) => behaviour(await labSubject(lab)));
});

describe.concurrent("the real kubelet", () => {
  for (const [name, behaviour] of Object.entries(BEHAVIOURS))
    test(name, async ({ lab, machine }) => behaviour(await realSubject(lab, machine)));
});
