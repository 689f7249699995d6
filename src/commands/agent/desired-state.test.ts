import { expect, test } from "vitest";
import { TestApi } from "../../../test/support/api.ts";
import { node } from "../../../test/support/objects.ts";
import { DesiredStateReader } from "./desired-state.ts";

const DENIAL =
  'persistentvolumes "old" is forbidden: User "system:node:node-a" cannot get resource "persistentvolumes" ' +
  'in API group "" at the cluster scope';

async function read(message: string): Promise<unknown> {
  const api = new TestApi();
  api.put(node("node-a"));
  api.intercept = ({ resource }) => (resource === "persistentvolumes" ? { status: 403, body: { message } } : undefined);
  const parts = { client: api.client(), clock: api.clock, random: () => 0.5, log: api.log };
  const reader = new DesiredStateReader(parts, "node-a", () => undefined);
  const result = reader.fresh({ pvNames: ["old"], drivers: [] }).catch((error) => error.message);
  await api.clock.advance(1_000);
  return result;
}

test("a kubelet's credentials serve, although they cannot read the PersistentVolume of a pod that has gone", async () => {
  expect(await read(`${DENIAL}: no relationship found between node 'node-a' and this object`)).toMatchObject({
    node: { key: "node-a" },
    hiddenPvs: new Set(["old"]),
  });
});

test("a role that lacks PersistentVolumes is still reported", async () => {
  expect(await read(DENIAL)).toContain('grant "get" on "persistentvolumes"');
});
