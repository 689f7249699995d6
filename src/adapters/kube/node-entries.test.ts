import { expect, test } from "vitest";
import { node } from "../../../test/support/objects.ts";
import { SECOND, VirtualClock } from "../../sim/clock.ts";
import { sleep } from "../../util/timers.ts";
import { NodeEntries } from "./node-entries.ts";
import { identify, parseNode } from "./parse.ts";

function facts(options = {}) {
  const { body } = node("node-a", { attached: ["old", "foreign"], ...options });
  return parseNode(body, identify(body));
}

function writer(current, writeMs = 10) {
  const clock = new VirtualClock();
  const written = [];
  const write = async (_node, list) => {
    written.push([...list.keys()]);
    await sleep(clock, writeMs);
    return { ok: true };
  };
  return { clock, written, entries: new NodeEntries({ clock, node: () => current, write }) };
}

test("a node's changes share one write, which keeps the entries that are not ours", async () => {
  const { clock, written, entries } = writer(facts());
  void entries.set(facts(), "new", true);
  void entries.set(facts(), "old", false);
  await clock.advance(SECOND);
  expect(written).toEqual([["foreign", "new"]]);
});

test.each([
  ["the kubelet has listed the volume", {}, facts({ inUse: ["old"] })],
  ["the node is ready again", { ready: false }, facts()],
  ["the operator's taint was lifted", { taint: "theirs" }, facts()],
  ["another machine has the name", {}, facts({ machine: "new" })],
  ["the Node is gone", {}, undefined],
])("a withdrawal is decided again when %s since", async (_name, decidedOn, current) => {
  const { written, entries } = writer(current);
  expect(await entries.set(facts(decidedOn), "old", false)).toMatchObject({ ok: false, stale: true });
  expect(written).toEqual([]);
});

test("so is a change that has waited behind a slow write", async () => {
  const { clock, written, entries } = writer(facts(), 9 * SECOND);
  void entries.set(facts(), "new", true);
  await clock.advance(1);
  const late = entries.set(facts(), "old", false);
  await clock.advance(20 * SECOND);
  expect([(await late).stale, written.length]).toEqual([true, 1]);
});
