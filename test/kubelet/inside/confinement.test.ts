import { expect, test } from "vitest";
import { assertConfined } from "./confinement.ts";

const CONFINED = { pid: 1, uid: 0, kernelSettingsOwner: 65534, interfacesUp: [] };

test("a kubelet may run as the root of new namespaces that an unprivileged user made", () => {
  expect(() => assertConfined(CONFINED)).not.toThrow();
});

test.for([
  [{ pid: 4711 }, "not the first process"],
  [{ interfacesUp: ["lo"] }, "interfaces are up (lo)"],
  [{ uid: 1000 }, "not the root of a user namespace"],
  [{ kernelSettingsOwner: 0 }, "owns the host's kernel settings"],
] as const)("but not with %j", ([change, reason]) => {
  expect(() => assertConfined({ ...CONFINED, ...change })).toThrow(reason);
});
