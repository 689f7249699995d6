import { expect, test } from "vitest";
import { failure, TestApi } from "../../../test/support/api.ts";
import { attachment, holder, nodeLease, pod, withBasics } from "../../../test/support/objects.ts";
import { runDrain } from "./drain.ts";
import { requestOf } from "./request.ts";

const SECOND = 1_000;

/** A drain with no provider, of an unready node that an operator has tainted and whose kubelet still renews. */
function draining() {
  const rig = new TestApi();
  const { clock, server } = rig;
  const tainted = holder({ ready: false, taint: "nodeshutdown" });
  rig.put(...withBasics([tainted, attachment("node-a"), pod("node-a"), nodeLease("node-a")]));
  const kubelet = { renews: true };
  const beat = () => {
    const spec = { renewTime: new Date(clock.wallMs() + 1).toISOString() };
    if (kubelet.renews) server.change("leases", "kube-node-lease/node-a", { spec }, "kubelet");
    clock.after(10 * SECOND, beat);
  };
  beat();
  const warnings = [];
  const onEvent = ({ type, message }) => type === "warning" && warnings.push(message);
  const environment = { clock, random: () => 0.5, api: rig.transport(), onEvent };
  void runDrain(requestOf({ nodes: ["node-a"], force: true }), environment);
  const isForcedAfter = async (seconds) => {
    await clock.advance(seconds * SECOND);
    return rig.count("delete", "pods") > 0;
  };
  return { rig, kubelet, warnings, isForcedAfter };
}

const denyLeases = ({ resource }) => (resource === "leases" ? failure(403) : undefined);

test("the taint forces nothing while the Lease is renewed, and does once it has stopped", async () => {
  const { kubelet, warnings, isForcedAfter } = draining();
  expect(await isForcedAfter(65)).toBe(false);
  expect(warnings).toContainEqual(expect.stringMatching(/node-a is tainted out of service.*Lease/));
  kubelet.renews = false;
  expect(await isForcedAfter(11), "after one lost renewal").toBe(false);
  expect(await isForcedAfter(14)).toBe(true);
});

test("a Lease that can no longer be read is not taken for a silent one", async () => {
  const { rig, warnings, isForcedAfter } = draining();
  await isForcedAfter(5);
  rig.intercept = denyLeases;
  expect(await isForcedAfter(60)).toBe(false);
  expect(warnings).toContainEqual(expect.stringContaining("leases"));
});

test("a role that may not read the Lease falls back on Ready, and is told so", async () => {
  const { rig, warnings, isForcedAfter } = draining();
  rig.intercept = denyLeases;
  expect(await isForcedAfter(2)).toBe(true);
  expect(warnings).toContainEqual(expect.stringContaining("leases"));
});
