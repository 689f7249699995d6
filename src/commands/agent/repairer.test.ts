import { expect, test } from "vitest";
import { Repairer } from "./repairer.ts";

const FIX = { action: "unmount", path: "pods/gone/volumes/kubernetes.io~csi/data/mount" };
const FAULT = { key: "data left", code: "stuck-unmount", volume: "data", fixes: [FIX] };

test.each([
  ["is made when a new look still calls for it", {}, [FIX]],
  ["is not made when the fault has passed", { faults: [] }, []],
  ["is not made when it is no longer safe", { faults: [{ ...FAULT, fixes: [] }] }, []],
  ["is not made on a Node that was read over a second ago", { readAgoMs: 1_001 }, []],
  ["is not made on an ignored Node", { node: { ignored: true } }, []],
  ["is not made under another machine's Node", { node: { bootId: "another" } }, []],
  ["is not made during a pause", { isPaused: true }, []],
])("a fix %s", async (_name, { faults = [FAULT], readAgoMs = 0, node = {}, isPaused = false }, expected) => {
  const applied = [];
  const repairer = new Repairer({
    host: { apply: async (fix) => void applied.push(fix) },
    clock: { monotonicMs: () => readAgoMs },
    reader: { exists: async () => isPaused, fresh: async () => ({ askedAtMs: 0, node: { bootId: "boot", ...node } }) },
    inspector: { inspect: () => ({ state: { bootId: "boot", root: "/var/lib/kubelet" }, faults }) },
    pauseConfigMap: { namespace: "default", name: "pause" },
  });
  await repairer.repair(FAULT);
  expect(applied).toEqual(expected);
});
