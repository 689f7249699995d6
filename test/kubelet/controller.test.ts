// The built controller with its default flags, and a real kubelet that has no agent beside it.
import { dirname } from "node:path";
import { status } from "@grpc/grpc-js";
import type { V1Pod } from "@kubernetes/client-node";
import { describe, expect } from "vitest";
import type { Kubelet, UnmountStep } from "../lab/kubelet.ts";
import type { Lab } from "../lab/lab.ts";
import type { Mooring } from "../lab/mooring.ts";
import { Program } from "../lab/processes.ts";
import type { Volume } from "../lab/volume.ts";
import { kubeletBarrier } from "./rig/lab-subject.ts";
import type { RealMachine } from "./rig/machine.ts";
import { sharedCluster } from "./rig/site.ts";
import { type Report, reportIn } from "./rig/subject.ts";

const FORGOTTEN = "forgotten-mount";
let mooring: Mooring;
let standby: Kubelet;

const inCluster = sharedCluster(async (lab) => {
  mooring = await lab.controller();
  standby = await lab.node("standby");
});
const test = inCluster.extend<{ move: Move }>({
  move: async ({ lab, machine }, use) => use(await Move.on(lab, machine)),
});

/** A volume that is mounted on the real machine, and whose pod is to move to the standby. */
class Move {
  readonly lab: Lab;
  readonly machine: RealMachine;
  readonly volume: Volume;
  /** Each version of the Node since the pod started. */
  readonly reports: Report[] = [];
  readonly #pod: V1Pod;
  #successor: V1Pod = {};

  constructor(lab: Lab, machine: RealMachine, volume: Volume, pod: V1Pod) {
    this.lab = lab;
    this.machine = machine;
    this.volume = volume;
    this.#pod = pod;
    lab.nodes.onChange((node) => {
      if (node?.metadata?.name === machine.name) this.reports.push(reportIn(node, volume.disk.uniqueName));
    });
  }

  static async on(lab: Lab, machine: RealMachine) {
    const volume = await lab.volume();
    return new Move(lab, machine, volume, await lab.running(await lab.pod(machine, volume)));
  }

  async begin({ force = true } = {}) {
    await this.lab.deletePod(this.#pod, { force });
    this.#successor = await this.lab.pod(standby, this.volume);
  }

  async beginStuckAt(step: UnmountStep) {
    await this.machine.jam(this.volume, step);
    await this.begin();
    await this.machine.stuck();
  }

  /** As the node lifecycle controller would. */
  async markUnreachable() {
    const { api } = this.lab;
    const conditions = (await api.get("nodes", this.machine.name))?.status?.conditions ?? [];
    const unknown = { status: "Unknown", reason: "NodeStatusUnknown", lastTransitionTime: new Date().toISOString() };
    await api.patchStatus("nodes", this.machine.name, {
      conditions: conditions.map((one) => ({ ...one, ...unknown })),
    });
  }

  until(what: string, check: (report: Report) => boolean) {
    return this.lab.until(what, async () => {
      const node = await this.lab.api.get("nodes", this.machine.name);
      return node && check(reportIn(node, this.volume.disk.uniqueName));
    });
  }

  dropped() {
    return this.until("the Node is Ready and does not list the volume", ({ ready, inUse }) => ready && !inUse);
  }

  get findings() {
    return mooring.logs("finding", { code: FORGOTTEN, volume: this.volume.disk.uniqueName });
  }

  async expectHeldBack() {
    const { lab, machine, volume } = this;
    await this.dropped();
    const hasLeft = () => !volume.holders.includes(machine.name);
    await lab.until("mooring has a finding or lets go", () => this.findings.length > 0 || hasLeft());
    await lab.barrier(standby);
    expect(await machine.mountsOf(volume)).not.toEqual([]);
    expect(volume.holders).toEqual([machine.name]);
  }

  async completes() {
    await this.lab.running(this.#successor);
    expect(this.volume.holders).toEqual([standby.name]);
  }

  async completesUnhindered() {
    await this.completes();
    expect(this.findings).toEqual([]);
    expect(await mooring.grounds(this.volume)).toEqual(["unmounted"]);
  }
}

const FORGETTING: Record<string, (move: Move) => Promise<void>> = {
  async "restarts between unpublish and unstage"(move) {
    await move.beginStuckAt("unstage");
    await move.machine.restartKubelet();
  },

  async "registers its deleted Node again"(move) {
    const { lab, machine, volume } = move;
    await machine.jam(volume, "unpublish");
    await machine.killKubelet();
    await lab.deleteNode(machine);
    await move.begin();
    await machine.startKubelet();
  },

  async "starts after a forced release has withdrawn the entry"(move) {
    const { lab, machine, volume } = move;
    const outage = lab.drivers[0].faults.fail("unpublish", volume, status.UNAVAILABLE, "the provider is down");
    await machine.jam(volume, "unpublish");
    await machine.killKubelet();
    await move.markUnreachable();
    await lab.taintOutOfService(machine as never);
    await move.begin();
    await lab.until("the forced detach has failed", () => outage.hits > 0);
    expect(await lab.isReported(volume, machine)).toBe(false);
    await lab.api.patch("nodes", machine.name, { spec: { taints: null } });
    await machine.startKubelet();
    await move.dropped();
    outage.end();
  },
};

const WAYS_OUT: Record<string, (move: Move) => Promise<unknown>> = {
  "a reboot": ({ machine }) => machine.reboot(),

  async "the agent's word"(move) {
    const { lab, machine, volume } = move;
    await machine.startAgent();
    const agentsReport = () => lab.nodes.get(machine.name)?.metadata?.annotations?.["mooring/mounts"];
    await lab.until("the agent reports the mount", () => agentsReport()?.includes(volume.disk.uniqueName));
    await lab.barrier(standby);
    expect(volume.holders).toEqual([machine.name]);
    await machine.unmountByHand();
  },

  async "an operator's word"(move) {
    const { lab, machine, volume } = move;
    const remedy = Object.values(move.findings.at(-1) ?? {}).join("\n");
    const [look = "", vouch = ""] = [/grep .*\/mounts/, /kubectl annotate .*/].map((form) => form.exec(remedy)?.[0]);
    const seen = await machine.sh(look);
    for (const path of await machine.mountsOf(volume)) expect(seen).toContain(path);
    await machine.unmountByHand();
    expect(await machine.sh(look)).toBe("");
    const env = { PATH: dirname(lab.plane.programs.kubectl), KUBECONFIG: lab.plane.adminKubeconfig };
    const shell = new Program("/bin/sh", ["-c", vouch], { ...env, HOME: lab.scratch.path });
    expect((await shell.exited).code, shell.tail()).toBe(0);
  },
};

describe.concurrent("a mounted volume stays", () => {
  for (const [cause, forget] of Object.entries(FORGETTING)) {
    for (const [wayOut, take] of Object.entries(WAYS_OUT)) {
      test(`when its kubelet ${cause}, until ${wayOut}`, async ({ move }) => {
        await forget(move);
        await move.expectHeldBack();
        await take(move);
        await move.completes();
      });
    }
  }

  test("when the Node returns to Ready without it before the annotation is reset", async ({ lab, machine }) => {
    // The order is a race inside the kubelet, which a slow runtime nearly always decides this way.
    for (let attempt = 1; ; attempt++) {
      const move = await Move.on(lab, machine);
      await move.beginStuckAt("unstage");
      await machine.killKubelet();
      await move.markUnreachable();
      await machine.startKubelet({ runtimeDelayMs: 300 });
      await move.expectHeldBack();
      if (move.reports.some(({ ready, inUse, annotation }) => ready && !inUse && annotation === "True")) return;
      expect(attempt, "starts in which the annotation came first").toBeLessThan(4);
    }
  });

  test.for(["restartKubelet", "reboot"] as const)(
    "when its pod outlives the Node's deletion and a %s, and leaves later",
    async (comeBack, { lab, move, machine }) => {
      // A kubelet that finds the entry back in time does not forget the mount, so mooring is kept from winning that race.
      await lab.annotateAttachment(move.volume, machine, { "mooring/ignore": "true" });
      await lab.deleteNode(machine);
      await machine[comeBack]();
      await kubeletBarrier(lab, machine);
      await lab.annotateAttachment(move.volume, machine, { "mooring/ignore": null });
      await lab.until("the entry is back", () => lab.isReported(move.volume, machine));
      await lab.until("the pod has its mount", async () => (await machine.mountsOf(move.volume)).length === 2);
      await kubeletBarrier(lab, machine);
      await move.beginStuckAt("unstage");
      await move.expectHeldBack();
    },
  );
});

describe.concurrent("a volume moves with no finding and no help", () => {
  test("after a restart while its pod ran", async ({ lab, move, machine }) => {
    await machine.restartKubelet();
    await kubeletBarrier(lab, machine);
    await move.begin({ force: false });
    await move.completesUnhindered();
  });

  test("after a partition that healed", async ({ move, machine }) => {
    machine.network.cut();
    await move.markUnreachable();
    await move.begin();
    machine.network.mend();
    await move.completesUnhindered();
  });

  test("after a reboot in mid-unmount", async ({ move, machine }) => {
    await move.beginStuckAt("unstage");
    await machine.reboot();
    await move.completesUnhindered();
  });
});
