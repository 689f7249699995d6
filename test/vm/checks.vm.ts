import { expect } from "vitest";
import { test } from "./rig/fixture.ts";
import { jam, prepare } from "./rig/jams.ts";

test("with no agent, a mount that a restarted kubelet forgets keeps its disk", async ({ site }) => {
  const machine = await site.boot("vm-a");
  const mooring = await site.controller();
  const [busy] = await prepare(site, machine, ["busy"]);
  const { volume } = busy;
  await jam(site, machine, [busy]);
  await machine.restartKubelet();
  await site.until("the kubelet has forgotten the volume", async () => !(await site.listsInUse(machine, volume)));
  await mooring.finding("forgotten-mount", volume);

  // By the time that another volume has come and gone, the controller has had its chance.
  const [bystander] = await prepare(site, machine, ["pod-empty"]);
  await site.lab.deletePod(bystander.pod);
  await site.released(bystander.volume, machine);
  expect(volume.holders).toEqual(["vm-a"]);
  expect(await machine.isMounted(volume.disk)).toBe(true);
});

// A running kubelet calls this volume unmounted, and only an agent could know better. So the checks can fail.
test("with no agent, a lost vol_data.json gets a mounted disk pulled, and the driver notices", async ({ site }) => {
  const machine = await site.boot("vm-a");
  await site.controller();
  const [lost] = await prepare(site, machine, ["staging-lost"]);
  site.expectsBreaches = true;

  await jam(site, machine, [lost]);
  await site.released(lost.volume, machine);
  expect(site.lab.truth.breaches.splice(0)).toEqual(["pulled while mounted: vol-staging-lost from vm-a"]);
  expect(() => site.readReleased(lost.volume, "/note")).toThrow("not unmounted");
});
