import { expect, test } from "vitest";
import { diagnosed } from "../../../test/support/doctor/run.ts";
import { attachment, holder, node, pod } from "../../../test/support/objects.ts";

async function findingWith(labels, nodeOptions = {}) {
  const attached = attachment("node-a", { byStock: true });
  const labelled = { ...attached, body: { ...attached.body, metadata: { ...attached.body.metadata, labels } } };
  const { report } = await diagnosed([
    labelled,
    holder({ ready: false, ...nodeOptions }),
    node("node-b"),
    pod("node-b"),
  ]);
  return JSON.stringify(report.findings);
}

test("doctor predicts a forced detach only for a disk that is not held", async () => {
  const held = await findingWith({ "mooring/hold": "true" });
  expect(held).toMatch(/The guard holds the disk.*kubectl label volumeattachment csi-\w+ mooring\/hold=off/);
  expect(held).not.toMatch(/six.minute/);
  expect(await findingWith({ "mooring/hold": "off" })).toMatch(/six.minute/);
  const tainted = { taint: "nodeshutdown", metadata: { labels: { "mooring/hold-slot": "slot-0" } } };
  expect(await findingWith({ "mooring/hold": "slot-0" }, tainted)).not.toContain("The guard holds");
});
