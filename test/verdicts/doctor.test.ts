// doctor says "healthy" only of what it has checked.
import { expect } from "vitest";
import { test } from "../failover/fixture.ts";
import { permissionsOf } from "../lab/chart.ts";
import { Mooring } from "../lab/mooring.ts";
import { Ec2Server } from "../providers/ec2-server.ts";
import { MemoryWorld } from "../providers/world.ts";
import { ageLease, ending, run } from "./run.ts";

test("a namespace that does not exist is not healthy, and an empty one is", async ({ lab, a }) => {
  await lab.pod(a, []);
  const permissions = permissionsOf(lab, "guard", /-doctor/);
  const { namespaces: _namespaces, ...earlierRole } = permissions;
  const [now, earlier] = [await lab.plane.tokenFor(permissions), await lab.plane.tokenFor(earlierRole)];
  const doctor = (token, ...args) => run(lab, ["doctor", "-n", ...args], { token });
  expect.soft(await doctor(now, "defualt")).toMatchObject(ending(2, /no such namespace/));
  expect.soft(await doctor(now, "defualt", "-o", "json")).toMatchObject(ending(2, /"verdict": "unknown"/));
  expect.soft(await doctor(now, "defualt", "-o", "html")).toMatchObject(ending(2, /Cannot tell.*no such namespace/));
  expect.soft(await doctor(earlier, "defualt")).toMatchObject(ending(2, /nothing to check there/));
  expect.soft(await doctor(now, "kube-public")).toMatchObject({ code: 0 });
  expect.soft(await doctor(earlier, "default")).toMatchObject({ code: 0 });
  expect
    .soft(await run(lab, ["dump", "-n", "defualt"]))
    .toMatchObject({ ...ending(2, /no such namespace/), output: [] });
});

test("a user who may not list VolumeAttachments is not told that none is stuck", async ({ lab, a: _a }) => {
  const token = await lab.plane.tokenFor({ pods: ["list"], nodes: ["list"] });
  expect(await run(lab, ["doctor"], { token })).toMatchObject(ending(2, /may not list volumeattachments/));
});

test("a cloud that was asked and gave no answer leaves doctor, explain and repair unable to tell", async ({
  lab,
  aws,
  onTestFinished,
}) => {
  await lab.controller();
  const { volume } = await aws.busyNode("node-a");
  const ask = (server, ...args) => run(lab, [...args, ...aws.flags], { env: server.env });
  const elsewhere = await new Ec2Server(new MemoryWorld()).start();
  onTestFinished(() => elsewhere.stop());
  expect(await ask(aws.server, "doctor")).toMatchObject({ code: 0 });

  aws.server.intercept = () => ({ status: 503, body: "" });
  const [down, wrongRegion, explained, repairDown, repairElsewhere, noCloud] = await Promise.all([
    ask(aws.server, "doctor"),
    ask(elsewhere, "doctor"),
    ask(elsewhere, "explain", `pv/${volume.name}`),
    ask(aws.server, "repair", "--dry-run"),
    ask(elsewhere, "repair", "--dry-run"),
    run(lab, ["repair", "--dry-run", "--volume", volume.name]),
  ]);
  expect.soft(down).toMatchObject(ending(2, /Cannot tell.*1 disk at the provider/));
  expect.soft(wrongRegion).toMatchObject(ending(2, /1 disk at the provider.*region/));
  expect.soft(explained).toMatchObject(ending(0, /Too little was read.*region/));
  expect.soft(repairDown).toMatchObject(ending(2, /1 disk at the provider/));
  expect.soft(repairElsewhere).toMatchObject(ending(2, /region/));
  expect.soft(noCloud).toMatchObject(ending(0, /Nothing to repair/));
});

test("a machine that is off is down at once, unless its kubelet renews its Lease by a slow clock", async ({
  lab,
  aws,
}) => {
  await lab.controller();
  const [ready, unready, slow] = await Promise.all(["ready", "unready", "slow"].map((name) => aws.busyNode(name)));
  for (const { node } of [ready, unready, slow]) {
    await aws.stop(node);
    await ageLease(lab, node, 25_000);
  }
  await unready.node.setReady("Unknown");
  const args = ["doctor", "-o", "json", ...aws.flags, `--kubeconfig=${lab.plane.adminKubeconfig}`];
  const [once, watcher] = [args, [...args, "--watch"]].map((each) => lab.own(new Mooring(each, aws.server.env)));
  await lab.until(
    "both wait for a second look",
    () => once.exit || [once, watcher].every((one) => one.said("looking again")),
  );
  await ageLease(lab, slow.node, 20_000);
  expect((await once.exited).code).toBe(1);
  await lab.until("the watch has a report", () => watcher.output.length > 0);
  for (const text of [once.output.join("\n"), watcher.output[0]]) {
    expect(JSON.parse(text).findings.map(({ code, node }) => `${code} ${node}`)).toEqual([
      "node-down ready",
      "node-down unready",
    ]);
  }
});
