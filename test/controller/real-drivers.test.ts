// One controller serves a driver of each profile at once.
import { expect } from "vitest";
import { PROFILES } from "../../src/sim/world/profiles.ts";
import { test } from "../lab/fixture.ts";

async function everyDriver(lab, args = []) {
  const drivers = [];
  for (const [name, profile] of Object.entries(PROFILES))
    drivers.push([await lab.driver(`${name}.lab.example`, { profile }), profile]);
  await lab.controller({ args });
  return (play) =>
    Promise.all(drivers.map(async ([driver, profile]) => play(driver, await lab.volume({ driver }), profile)));
}

test("a volume follows its pod off a machine that its driver cannot find", async ({ lab, a, b }) => {
  const each = await everyDriver(lab);
  await each(async (driver, volume, { machineMissing }) => {
    driver.unknownMachines.add(a.machine);
    const pod = await lab.pod(a, volume);
    await (machineMissing ? lab.recordedError("attachError", volume, a) : lab.running(pod));
    await lab.deletePod(pod);
    await lab.run(b, volume);
    expect(volume.holders).toEqual(["node-b"]);
  });
});

test("a lost attach is undone after it lands, however its repeats were turned away", async ({ lab, a, b }) => {
  const each = await everyDriver(lab, ["--timeout=2s", "--retry-interval-max=1s"]);
  await each(async (driver, volume) => {
    const late = driver.faults.hold("publish", volume, { times: 1 });
    const pod = await lab.pod(a, volume);
    await lab.recordedError("attachError", volume, a);
    driver.turnsCallsAway = true;
    await lab.deletePod(pod);
    const moved = await lab.pod(b, volume);
    const calls = volume.calls.length;
    await lab.until("it is turned away three times", () => volume.calls.length > calls + 3);
    expect(new Set(volume.calls)).toEqual(new Set(["publish node-a"]));
    late.end();
    driver.turnsCallsAway = false;
    await lab.running(moved);
    expect(volume.holders).toEqual(["node-b"]);
  });
});

test("a shared volume stays attached on the node that vSphere's listing leaves out", async ({ lab, a, b }) => {
  const driver = await lab.driver("vsphere.lab.example", { lists: true, profile: PROFILES.vsphere });
  await lab.controller({ args: ["--reconcile-sync=500ms"] });
  const volume = await lab.volume({ driver, accessModes: ["ReadWriteMany"] });
  await lab.run(a, volume);
  await lab.run(b, volume);
  await lab.until("it is published once more", () => volume.calls.length === 3);
  const listings = driver.listings;
  await lab.until("ten more listings are served", () => driver.listings >= listings + 10);
  expect(volume.calls).toEqual(["publish node-a", "publish node-b", "publish node-b"]);
  expect(await lab.isReported(volume, b)).toBe(true);
});
