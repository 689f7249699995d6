// With the real kube-controller-manager.
import { expect } from "vitest";
import { test } from "../lab/fixture.ts";
import { minorVersionOf } from "../lab/programs.ts";
import { STOCK_CONTROLLER } from "../lab/stock.ts";
import { createMigrated, DIRECT, RBD } from "../volume-sources.ts";

const SWITCH = "--controllers=*,-persistentvolume-attach-detach-controller";

/** Stock's attach/detach controller, with an attacher for each driver. */
async function startStock(lab) {
  const manager = lab.controllerManager([STOCK_CONTROLLER]);
  return [manager, ...(await Promise.all(lab.drivers.map((driver) => lab.attacher({ drivers: [driver] }))))];
}

async function createVolumes(lab, ebs, suffix) {
  const inTree = (handle, form) => ({
    driver: ebs,
    handle,
    form,
    source: { awsElasticBlockStore: { volumeID: handle } },
  });
  return Promise.all(
    [{}, inTree(`vol-pv${suffix}`), inTree(`vol-inline${suffix}`, "inline")].map((options) => lab.volume(options)),
  );
}

test("it takes a cluster over from stock and hands it back, detaching nothing", async ({ lab, a, b }) => {
  const ebs = await lab.driver("ebs.csi.aws.com");
  const stock = await startStock(lab);
  const [stocks, moorings] = [await createVolumes(lab, ebs, 1), await createVolumes(lab, ebs, 2)];
  const direct = await lab.volume(DIRECT[0]);
  const pods = [await lab.run(a, [...stocks, direct])];
  await lab.event(pods[0], "SuccessfulAttachVolume");
  await Promise.all(stock.map((program) => program.terminate()));

  const mooring = await lab.controller();
  pods.push(await lab.run(a, moorings));
  await lab.barrier(a);
  expect(await mooring.terminate()).toEqual({ code: 0, signal: null });

  await startStock(lab);
  await lab.barrier(a);
  const volumes = [...stocks, ...moorings];
  for (const volume of volumes) expect(volume.calls, volume.disk.handle).toEqual(["publish node-a"]);
  for (const volume of [...volumes, direct]) expect(await lab.isReported(volume, a), volume.name).toBe(true);

  for (const pod of pods) await lab.deletePod(pod);
  await lab.run(b, [...volumes, direct]);
});

test("it asks for every in-tree volume under the same name and spec as stock", async ({ lab, a }) => {
  const migrated = (await createMigrated(lab)).map(({ volume }) => volume);
  // 1.31 removed the RBD plugin and turned Portworx's migration on.
  const isOld = minorVersionOf(lab.plane.programs["kube-controller-manager"]) <= 30;
  const direct = await Promise.all([...DIRECT, ...(isOld ? [RBD] : [])].map((options) => lab.volume(options)));
  await lab.pod(a, [...migrated, ...direct]);
  const manager = lab.controllerManager([STOCK_CONTROLLER], isOld ? ["--feature-gates=CSIMigrationPortworx=true"] : []);
  for (const volume of migrated)
    await lab.until(`stock has asked for ${volume.disk.handle}`, () => lab.attachment(volume, a));
  for (const volume of direct)
    await lab.until(`stock has reported ${volume.disk.uniqueName}`, () => lab.isReported(volume, a));
  const specs = async () =>
    (await lab.api.list("volumeattachments")).map(({ metadata, spec }) => [metadata.name, spec]);
  const stocks = await specs();
  // Only a kubelet needs this field, and it reads the pod rather than the VolumeAttachment.
  for (const [, spec] of stocks) delete spec.source.inlineVolumeSpec?.csi.nodeStageSecretRef;
  await manager.kill();

  for (const volume of migrated) await lab.deleteAttachment(volume, a);
  await lab.controller({ drivers: [] });
  await lab.until("mooring has asked for as many", async () => (await specs()).length === stocks.length);
  expect(await specs()).toEqual(stocks);
});

test("it stops acting when the stock controller is still running, and says how to switch that off", async ({
  lab,
  a,
  b,
}) => {
  const via = await lab.proxy();
  const mooring = await lab.controller({ via, http: true });
  await lab.barrier(b);
  // Kept from this pod, so that stock is sure to be the one that acts.
  const catchUp = via.lag("pods");
  const manager = lab.controllerManager([STOCK_CONTROLLER]);
  await lab.run(a, await lab.volume(DIRECT[0]));
  await lab.until("it names the flag", () => mooring.said(SWITCH));
  expect((await mooring.http("/readyz")).status).toBe(503);
  await manager.kill();

  const before = via.requests().length;
  catchUp();
  const volume = await lab.volume();
  await lab.pod(b, volume);
  await lab.until("it has seen the new pod", async () => {
    const state = { state: "desired_state_of_world" };
    return (await mooring.metric("attachdetach_controller_total_volumes", state)) === 2;
  });
  expect(
    via
      .requests()
      .slice(before)
      .filter(({ verb }) => !/get|list|watch/.test(verb)),
  ).toEqual([]);
  expect(await lab.attachment(volume, b)).toBeUndefined();
});

test("it notices a stock controller that it outruns, and says so once", async ({ lab, a }) => {
  const mooring = await lab.controller();
  lab.controllerManager([STOCK_CONTROLLER]);
  // Stock says nothing of a volume that was reported before it had finished starting, so pods keep coming.
  const addPodAndLook = async () => {
    await lab.pod(a, await lab.volume());
    return mooring.said(SWITCH);
  };
  await lab.until("it names the flag", addPodAndLook, { everyMs: 1_000 });
  expect(mooring.logs().filter(({ level }) => level === "error")).toHaveLength(1);
});
