import { expect } from "vitest";
import { test } from "../lab/fixture.ts";
import { Program } from "../lab/processes.ts";

test("by default a deleted Node's volume waits, and the finding's command frees it as printed", async ({ lab, b }) => {
  const a = await lab.node("on-ec2", { providerID: "aws:///eu-west-1a/i-0123456789abcdef0" });
  const mooring = await lab.controller();
  const volume = await lab.volume();
  await lab.strand(a, await lab.run(a, volume));
  await lab.deleteNode(a);
  const pod = await lab.pod(b, volume);
  const { remedy } = await mooring.finding("node-gone", volume);
  expect(remedy).toMatch(/^Nothing will happen by itself.*--cloud aws --cluster-id/);
  expect(mooring.logs().filter(({ msg }) => /^failover is off.*--cloud aws --cluster-id/.test(msg))).toHaveLength(1);
  expect(volume.calls).toEqual(["publish on-ec2"]);

  await a.powerOff();
  lab.declareGround(volume, a);
  const args = [...remedy.split("run: kubectl ")[1].split(" "), `--kubeconfig=${lab.plane.adminKubeconfig}`];
  const kubectl = lab.own(new Program(lab.plane.programs.kubectl, args, { HOME: lab.scratch.path }));
  expect((await kubectl.exited).code, kubectl.tail()).toBe(0);
  await lab.running(pod);
});
