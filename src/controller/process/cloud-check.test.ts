// A driver's OK to a detach waits ten seconds for a cloud that does not answer, and no longer.

import { expect, test } from "vitest";
import { failure } from "../../../test/support/api.ts";
import { attachment, holder } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";

const { key } = attachment("node-a");
const unmounted = () => new TestProcess([attachment("node-a"), holder({ inUse: [] })], ["i-node-a"]);

test("the wait does not begin again when the finalizer's removal is refused", async () => {
  const rig = unmounted();
  rig.areDisksReadable = false;
  let refusals = 3;
  rig.intercept = ({ verb, body }) =>
    verb === "patch" && rig.holders.size === 0 && body.metadata?.finalizers && refusals-- > 0
      ? failure(409)
      : undefined;
  rig.start({ cloud: true });
  await rig.clock.advance(15_000);
  expect(refusals).toBeLessThan(0);
  expect(rig.server.store.get("volumeattachments", key)).toBeUndefined();
});

test("its end does not slide on a clock that moves between two looks", async () => {
  const rig = unmounted();
  const monotonicMs = rig.clock.monotonicMs.bind(rig.clock);
  let looks = 0;
  rig.clock.monotonicMs = () => monotonicMs() + looks++;
  rig.detach = async () => ({ ok: true, value: undefined });
  rig.start({ cloud: true });
  while (rig.calls.length === 0) await rig.clock.advance(100);
  await rig.clock.advance(3_000);
  rig.areDisksReadable = false;
  rig.holders.clear();
  // A change of status voids the readings so far.
  rig.server.change("volumeattachments", key, { status: { detachError: { message: "refused" } } }, "person");
  await rig.clock.advance(15_000);
  expect(rig.server.store.get("volumeattachments", key)).toBeUndefined();
});
