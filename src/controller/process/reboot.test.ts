import { expect, test } from "vitest";
import { attachment, holder, node, pod } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";

const booted = ({ body, ...rest }, bootID) => {
  const nodeInfo = { ...body.status.nodeInfo, bootID };
  return { ...rest, body: { ...body, status: { ...body.status, nodeInfo } } };
};

test("a reboot frees a mount that a new Node's kubelet had missed, though other pods have ended there", async () => {
  const other = pod("node-a", { name: "other", claimName: "other" });
  const rig = new TestProcess([attachment("node-a"), booted(holder(), "first"), other], ["i-node-a"]);
  rig.start();
  await rig.clock.advance(30_000);
  rig.remove(holder());
  const metadata = { uid: "uid-second", creationTimestamp: new Date(rig.clock.wallMs()).toISOString() };
  rig.put(booted(node("node-a", { metadata }), "first"));
  await rig.clock.advance(30_000);
  rig.remove(other);
  await rig.clock.advance(30_000);
  expect(rig.calls).toEqual([]);
  rig.server.change("nodes", "node-a", { status: { nodeInfo: { bootID: "second" } } }, "kubelet");
  await rig.clock.advance(5_000);
  expect(rig.calls).toEqual(["detach i-node-a"]);
});
