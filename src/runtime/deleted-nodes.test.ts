import { expect, test } from "vitest";
import { attachment, holder, nodeLease } from "../testing/objects.ts";
import { TestProcess } from "../testing/process.ts";

/** Taints node-a, which has a mount and no pod, and deletes it at once or after a while. */
async function taintAndDelete({ ready, renews, afterMs }) {
  const process = new TestProcess([holder({ ready }), attachment("node-a"), nodeLease("node-a")], ["i-node-a"]);
  const { server, clock } = process;
  let hasNode = true;
  const beat = () => {
    const spec = { renewTime: new Date(clock.wallMs() + 1).toISOString() };
    if (renews && hasNode) server.change("leases", "kube-node-lease/node-a", { spec }, "kubelet");
    clock.after(10_000, beat);
  };
  beat();
  const running = process.start();
  await clock.advance(60_000);
  const taints = [{ key: "node.kubernetes.io/out-of-service", effect: "NoExecute" }];
  server.change("nodes", "node-a", { spec: { taints } }, "person");
  if (afterMs > 0) await clock.advance(afterMs);
  hasNode = false;
  server.remove("nodes", "node-a", "person");
  await clock.advance(100);
  // A Lease goes with its Node, and a kubelet that has no Node makes no other.
  server.remove("leases", "kube-node-lease/node-a", "collector");
  await clock.advance(600_000);
  return { calls: process.calls, findings: running.findings() };
}

test.each([
  [true, 0],
  [true, 60_000],
  [false, 0],
  [false, 60_000],
])("a taint that a kubelet refutes is not made true by deleting its Node: Ready %s, %i ms", async (ready, afterMs) => {
  expect(await taintAndDelete({ ready, renews: true, afterMs })).toMatchObject({
    calls: [],
    findings: [{ code: "node-gone", remedy: expect.stringContaining("mooring/node-is-off=true") }],
  });
});

test("the taint of a silent node outlasts its Node", async () => {
  const { calls } = await taintAndDelete({ ready: false, renews: false, afterMs: 0 });
  expect(calls).toEqual(["detach i-node-a"]);
});
