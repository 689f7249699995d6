import { describe, expect, test } from "vitest";
import { failure } from "../../../test/support/api.ts";
import { attachment, holder, nodeLease, pod, uniqueName } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";

const MANAGED = "volumes.kubernetes.io/controller-managed-attach-detach";
const DETACHED = ["detach i-node-a"];

/** A controller beside one pod that runs on node-a, whose kubelet the test plays. */
async function cluster() {
  const process = new TestProcess([holder(), attachment("node-a"), pod("node-a"), nodeLease("node-a")], ["i-node-a"]);
  const { server, clock } = process;
  const node = (patch) => server.change("nodes", "node-a", patch, "kubelet");
  const kubelet = {
    renews: true,
    start: () => node({ metadata: { annotations: { [MANAGED]: "true" } } }),
    report: (status) => node({ status }),
    dropVolume: (status = {}) => kubelet.report({ volumesInUse: [], ...status }),
  };
  const beat = () => {
    const spec = { renewTime: new Date(clock.wallMs() + 1).toISOString() };
    if (kubelet.renews) server.change("leases", "kube-node-lease/node-a", { spec }, "kubelet");
    clock.after(10_000, beat);
  };
  beat();
  kubelet.report({ nodeInfo: { bootID: "boot-1" } });
  let running = process.start();
  await clock.advance(1_000);
  return {
    process,
    kubelet,
    wait: (seconds) => clock.advance(seconds * 1_000),
    deletePod: () => server.remove("pods", "default/db-on-node-a", "person", { gracePeriodSeconds: 0 }),
    taint: () => node({ spec: { taints: [{ key: "node.kubernetes.io/out-of-service", effect: "NoExecute" }] } }),
    annotateNode: (annotations) => node({ metadata: { annotations } }),
    async whileDown(happen) {
      running.stop();
      await clock.advance(5_000);
      happen();
      running = process.start();
    },
    findings: () => running.findings(),
  };
}

const ready = (status, lastTransitionTime) => ({ conditions: [{ type: "Ready", status, lastTransitionTime }] });

describe("a kubelet that restarts in mid-unmount", () => {
  async function forgotten() {
    const it = await cluster();
    it.deletePod();
    it.kubelet.start();
    it.kubelet.dropVolume();
    await it.wait(3_600);
    expect(it.process.calls).toEqual([]);
    expect(it.findings()).toMatchObject([{ code: "forgotten-mount" }]);
    const [, name, run] = /annotate volumeattachment (\S+) --overwrite mooring\/unmounted=(\S+)$/.exec(
      it.findings()[0].remedy,
    );
    const annotations = { "mooring/unmounted": run };
    const vouch = () => it.process.server.change("volumeattachments", name, { metadata: { annotations } }, "person");
    const agentSays = (report) =>
      it.annotateNode({ "mooring/mounts": JSON.stringify({ version: 1, bootID: "boot-1", mounted: [], ...report }) });
    return { ...it, run, vouch, agentSays };
  }

  test.each([
    ["the finding's command", ({ vouch }) => vouch()],
    ["an agent that has looked since", ({ agentSays, run }) => agentSays({ kubelet: run })],
    [
      "a reboot",
      ({ kubelet }) => {
        kubelet.start();
        kubelet.report({ nodeInfo: { bootID: "boot-2" } });
      },
    ],
  ])("keeps the volume until %s", async (_name, act) => {
    const it = await forgotten();
    act(it);
    await it.wait(1);
    expect(it.process.calls).toEqual(DETACHED);
  });

  test.each([
    ["a report from before the restart", ({ agentSays, run }) => agentSays({ kubelet: run.replace(/1$/, "0") })],
    ["a report that has it mounted", ({ agentSays, run }) => agentSays({ kubelet: run, mounted: [uniqueName()] })],
    [
      "a reboot that it finds only afterwards, which may hide another restart",
      ({ kubelet, whileDown }) =>
        whileDown(() => {
          kubelet.start();
          kubelet.report({ nodeInfo: { bootID: "boot-2" } });
        }),
    ],
    [
      "a word given for an earlier run",
      ({ kubelet, vouch }) => {
        kubelet.start();
        vouch();
      },
    ],
  ])("is not made up for by %s", async (_name, act) => {
    const it = await forgotten();
    await act(it);
    await it.wait(600);
    expect(it.process.calls).toEqual([]);
  });

  test.each([
    ["just after", (it) => it.wait(0.3).then(it.kubelet.start)],
    ["never, because it dies", (it) => Object.assign(it.kubelet, { renews: false })],
  ])("may turn Ready with a shorter list and register %s", async (_name, then) => {
    const it = await cluster();
    it.deletePod();
    it.kubelet.report(ready("Unknown", "2026-01-01T00:00:01Z"));
    await it.wait(60);
    it.kubelet.dropVolume(ready("True", "2026-01-01T00:01:01Z"));
    await then(it);
    await it.wait(600);
    expect(it.process.calls).toEqual([]);
    expect(it.findings()).toMatchObject([{ code: "forgotten-mount" }]);
  });
});

describe("a clean move stays as fast", () => {
  test.each([
    ["a restart under the running pod", ({ kubelet }) => kubelet.start()],
    [
      "a partition that heals",
      async ({ kubelet, wait }) => {
        kubelet.report(ready("Unknown", "2026-01-01T00:00:01Z"));
        await wait(60);
        kubelet.report(ready("True", "2026-01-01T00:01:01Z"));
      },
    ],
  ])("after %s", async (_name, happen) => {
    const it = await cluster();
    await happen(it);
    await it.wait(2);
    it.deletePod();
    it.kubelet.dropVolume();
    await it.wait(0.2);
    expect(it.process.calls).toEqual(DETACHED);
  });
});

test("a pod that only a lagging watch shows running does not speak for a restarted kubelet", async () => {
  const it = await cluster();
  const gone = { status: 200, body: { metadata: { resourceVersion: "1" }, items: [] } };
  it.process.intercept = ({ query }) => (query?.fieldSelector === "metadata.name=db-on-node-a" ? gone : undefined);
  it.kubelet.start();
  await it.wait(1);
  it.deletePod();
  it.kubelet.dropVolume();
  await it.wait(600);
  expect(it.process.calls).toEqual([]);
});

describe("the out-of-service taint", () => {
  test.each(["True", "False"])(
    "waits while a Lease is renewed with Ready %s, and not once it stops",
    async (status) => {
      const it = await cluster();
      it.kubelet.report(ready(status, "2026-01-01T00:00:01Z"));
      it.deletePod();
      it.taint();
      await it.wait(600);
      expect(it.process.calls).toEqual([]);
      expect(it.findings()).toMatchObject([{ code: "node-alive", ageMs: expect.toSatisfy((ms) => ms > 590_000) }]);
      it.kubelet.renews = false;
      await it.wait(25);
      expect(it.process.calls).toEqual(DETACHED);
    },
  );

  test.each([
    ["works at once on a node that has long been silent", false, DETACHED],
    ["waits for a kubelet that has come back since its Lease was last read", true, []],
  ])("%s", async (_name, isBack, calls) => {
    const it = await cluster();
    it.kubelet.renews = false;
    it.kubelet.report(ready("Unknown", "2026-01-01T00:00:01Z"));
    it.deletePod();
    await it.wait(60);
    it.kubelet.renews = isBack;
    await it.wait(10);
    it.taint();
    await it.wait(0.2);
    expect(it.process.calls).toEqual(calls);
  });

  test("does not fall back on Ready when a Lease that could be read is denied, as by a starting API server", async () => {
    const it = await cluster();
    it.kubelet.report(ready("False", "2026-01-01T00:00:01Z"));
    it.deletePod();
    it.taint();
    await it.wait(60);
    it.process.intercept = ({ resource }) => (resource === "leases" ? failure(403) : undefined);
    await it.wait(600);
    expect(it.process.calls).toEqual([]);
    expect(it.process.count("get", "leases")).toBeLessThan(100);
    expect(it.findings()).toMatchObject([{ code: "node-alive", remedy: expect.stringContaining("kube-node-lease") }]);
    it.process.intercept = () => undefined;
    it.kubelet.renews = false;
    await it.wait(330);
    expect(it.process.calls).toEqual(DETACHED);
  });

  test("says what it lacks when a Lease that was seen silent can no longer be read", async () => {
    const it = await cluster();
    it.kubelet.renews = false;
    it.kubelet.report(ready("Unknown", "2026-01-01T00:00:01Z"));
    it.deletePod();
    await it.wait(60);
    it.process.intercept = ({ resource }) => (resource === "leases" ? failure(403) : undefined);
    it.taint();
    await it.wait(600);
    expect(it.process.calls).toEqual([]);
    expect(it.findings()).toMatchObject([{ code: "node-alive", remedy: expect.stringContaining("kube-node-lease") }]);
  });

  test("falls back on Ready where the Lease may not be read", async () => {
    const it = await cluster();
    it.process.intercept = ({ resource }) => (resource === "leases" ? failure(403) : undefined);
    it.deletePod();
    it.taint();
    await it.wait(600);
    expect(it.process.calls).toEqual([]);
    expect(it.findings()).toMatchObject([{ code: "node-alive", remedy: expect.stringContaining("kube-node-lease") }]);
    it.kubelet.report(ready("Unknown", "2026-01-01T00:10:01Z"));
    await it.wait(1);
    expect(it.process.calls).toEqual(DETACHED);
  });
});
