import { expect, test } from "vitest";
import { attachment, holder, START_MS } from "../../../test/support/objects.ts";
import { play } from "../../../test/support/scene.ts";

const RELEASED = ["withdraw node-a (machine-off)", "delete node-a (machine-off)"];
const dead = holder({ ready: false });
const marked = (value, options = {}) =>
  attachment("node-a", { annotations: { "mooring/seen-off": value }, ...options });
const seenOff = (agoMs, options = {}) => marked(new Date(START_MS - agoMs).toISOString(), options);

test.each([
  ["releases the volume while it is fresh", { objects: [seenOff(3_000), dead] }, RELEASED],
  ["also of a deleted Node", { objects: [seenOff(0)] }, ["delete node-a (machine-off)"]],
  ["not once the machine could have booted", { objects: [seenOff(4_000), dead] }, []],
  ["nor is a detach that was begun on it continued", { objects: [seenOff(4_000, { deletedMinutesAgo: 1 })] }, []],
  ["not from the future", { objects: [seenOff(-60_000), dead] }, []],
  ["not if it is no time", { objects: [marked("true"), dead] }, []],
  ["not on a Ready node", { objects: [seenOff(0), holder()] }, []],
  ["not against our own provider", { objects: [seenOff(0), dead], power: "running" }, []],
])("a drain's reading %s", (_name, scene, steps) => {
  expect(play(scene)).toEqual(steps);
});
