import { expect, test } from "vitest";
import { diagnosed } from "../../../test/support/doctor/run.ts";
import { attachment, holder, nodeLease, pod } from "../../../test/support/objects.ts";

const provider = {
  name: "fence-agent",
  machineKey: ({ nodeName }) => nodeName,
  entryOf: () => "entry",
  readPower: async (keys) => new Map(keys.map((key) => [key, { power: "stopped", detail: "off", tagged: false }])),
};
const DOWN = [holder({ ready: false }), attachment("node-a"), pod("node-a"), pod("node-b", { state: "starting" })];

function record(verdict: string) {
  const lease = nodeLease("mooring-fence.node-a");
  const machine = { nodeUID: "uid-node-a", providerID: "cloud://i-node-a", systemUUID: "uuid-node-a" };
  const value = JSON.stringify({ entry: "entry", verdict, ...machine, registered: "2025-12-31T14:00:00.000Z" });
  const metadata = { ...lease.body.metadata, annotations: { "mooring/fence-entry": value } };
  return { ...lease, body: { ...lease.body, metadata, spec: {} } };
}

test.for([
  ["on-while-alive", true, [/^the power of node-b: .* not been seen "on"/]],
  ["off-while-alive", false, [/^the power of node-a: .*delete lease .* mooring-fence.node-a$/, /^the power of node-b/]],
  ["garbled", false, [/^the power of node-a, node-b: /]],
] as const)("with the record %s, doctor believes an off: %s", async ([verdict, isBelieved, lines]) => {
  const { report } = await diagnosed([...DOWN, record(verdict)], { provider });
  expect(report.findings[0].summary.includes("Its machine is off")).toBe(isBelieved);
  expect(report.unchecked).toEqual(expect.arrayContaining(lines.map((line) => expect.stringMatching(line))));
});
