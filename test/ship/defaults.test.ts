import { expect } from "vitest";
import { permissionsIn, render } from "../lab/chart.ts";
import { test } from "../lab/fixture.ts";

const ACTING_GUARD = { guard: { dryRun: false } };

test("the agent reports by default, unless the release is a dry run", ({ lab }) => {
  const agentOf = (values) => {
    const objects = render(lab.plane.programs.helm, values);
    const args = objects.find(({ kind }) => kind === "DaemonSet")?.spec.template.spec.containers[0].args;
    expect(objects.some(({ kind }) => kind === "ValidatingAdmissionPolicy")).toBe(args !== undefined);
    return args?.find((arg) => arg.startsWith("--repair"));
  };
  for (const values of [{ mode: "controller" }, ACTING_GUARD, { mode: "none" }, { agent: { enabled: true } }]) {
    expect(agentOf(values), JSON.stringify(values)).toBe("--repair=false");
  }
  expect([agentOf({}), agentOf({ mode: "controller", agent: { enabled: false } })]).toEqual([undefined, undefined]);
  expect(() => agentOf({ agent: { enabled: "false" } })).toThrow(/enabled/);
});

test("the controller runs no timer, and every mode can read a node's Lease", ({ lab }) => {
  const rendered = (values) => render(lab.plane.programs.helm, values);
  const { spec } = rendered({ mode: "controller" }).find(({ kind }) => kind === "Deployment");
  expect(spec.template.spec.containers[0].args).toContain("--force-detach-after=never");
  for (const values of [{}, ACTING_GUARD, { mode: "controller" }]) {
    const permissions = permissionsIn(rendered(values), /-guard|-controller/);
    expect(permissions["leases.coordination.k8s.io@kube-node-lease"]).toContain("get");
  }
});
