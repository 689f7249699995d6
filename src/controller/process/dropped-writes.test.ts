import { describe, expect, test } from "vitest";
import { attachment, holder, node, pod, type TestObject } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";
import type { ApiRequest } from "../../adapters/kube/transport.ts";
import { type Fields, fields } from "../../core/facts/fields.ts";
import { mergePatch } from "../../sim/api/json.ts";

const MINUTE = 60_000;
const STARTING = [node("node-a"), pod("node-a", { state: "starting" })];
const RUNNING = [holder(), pod("node-a"), attachment("node-a", { byStock: true })];
const NO_ANNOTATIONS = { metadata: { annotations: null } };

const CASES: readonly (readonly [string, readonly TestObject[], ApiRequest["resource"], Fields])[] = [
  ["a new VolumeAttachment's annotations", STARTING, "volumeattachments", NO_ANNOTATIONS],
  ["the annotations of one in service", RUNNING, "volumeattachments", NO_ANNOTATIONS],
  ["its finalizer", STARTING, "volumeattachments", { metadata: { finalizers: null } }],
  ["its status", STARTING, "volumeattachments", { status: null }],
  ["a Node's annotations", RUNNING, "nodes", NO_ANNOTATIONS],
  ["its volumesAttached", STARTING, "nodes", { status: null }],
];

function writes({ requests }: TestProcess): number {
  return requests.filter(({ verb, resource }) => verb === "patch" && resource !== "events").length;
}

describe("a write that does not take", () => {
  test.each(CASES)("backs off when a webhook drops %s", async (_, objects, resource, mutation) => {
    const rig = new TestProcess(objects);
    rig.intercept = (request) =>
      request.resource === resource && request.body
        ? rig.server.handle({ ...request, body: mergePatch(fields(request.body), mutation) })
        : undefined;
    const running = rig.start();
    await rig.clock.advance(2_000);
    expect(writes(rig)).toBeLessThan(12);
    await rig.clock.advance(MINUTE);
    expect(writes(rig)).toBeLessThan(20);
    expect(running.findings().map(({ summary }) => summary)).toContainEqual(expect.stringContaining("did not store"));

    rig.intercept = () => undefined;
    await rig.clock.advance(5 * MINUTE);
    expect(running.findings()).toEqual([]);
    expect(rig.server.store.get("nodes", "node-a")?.status.volumesAttached).toHaveLength(1);
  });

  test("backs off when another controller undoes it", async () => {
    const rig = new TestProcess(RUNNING);
    const name = attachment("node-a").key;
    const annotations = { "mooring/volume-handle": null };
    rig.intercept = ({ verb, resource }) => {
      const undo = (): void => rig.server.change(resource, name, { metadata: { annotations } }, "gitops");
      if (verb === "patch" && resource === "volumeattachments") rig.clock.after(20, undo);
      return undefined;
    };
    const running = rig.start();
    await rig.clock.advance(100_000);
    expect(writes(rig)).toBeLessThan(50);
    expect(running.findings().map(({ summary }) => summary)).toEqual([expect.stringContaining("keeps undoing")]);
  });
});
