import { expect, test } from "vitest";
import {
  attachment,
  claim,
  DISK,
  DRIVER,
  holder,
  node,
  nodeLease,
  pod,
  pv,
  uniqueName,
} from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";
import { MINUTE, SECOND } from "../../sim/clock.ts";

// EC2 at a hundredth of the scale: a call reads two disks by name.
const PER_CALL = 2;
const BUSY = Array.from({ length: 39 }, (_, at) => ({ driver: DRIVER, handle: `vol-busy-${at}` }));

async function settled(objects, holders, wiring = {}) {
  const names = BUSY.map((disk) => uniqueName(disk));
  const others = BUSY.flatMap((disk) => {
    const name = disk.handle;
    return [
      pv({ name, disk }),
      claim(name),
      pod("node-b", { name, claimName: name }),
      attachment("node-b", { disk, pvName: name }),
    ];
  });
  const rig = new TestProcess([node("node-b", { attached: names, inUse: names }), ...others, ...objects], holders);
  const cloud = { lists: 0, canList: true };
  rig.sweepPace = { disks: 2 * PER_CALL, everyMs: 200 };
  rig.otherDisk = () => ({ state: "found", holders: [{ nodeId: "i-node-b" }] });
  rig.unattached = async () => {
    cloud.lists += 1;
    const isFree = rig.holders.size === 0;
    return cloud.canList ? (handle) => handle === DISK.handle && isFree : undefined;
  };
  const renew = () => {
    rig.put(...["node-a", "node-b"].map((name) => nodeLease(name, new Date(rig.clock.wallMs()).toISOString())));
    rig.clock.after(10 * SECOND, renew);
  };
  renew();
  const running = rig.start({ cloud: true, ...wiring });
  await rig.clock.advance(31 * SECOND);
  const calls = () => rig.diskReads.reduce((sum, { count }) => sum + Math.ceil(count / PER_CALL), cloud.lists);
  return { rig, running, cloud, calls };
}

const inUse = [holder(), attachment("node-a"), pod("node-a")];

test("a settled cluster takes under a fifth of the calls that reading every disk at each sweep would", async () => {
  const { rig, calls } = await settled(inUse, ["i-node-a"]);
  const before = calls();
  await rig.clock.advance(10 * MINUTE);
  expect(calls() - before).toBeLessThan((20 * (40 / PER_CALL)) / 5);
});

test.for([true, false])("a phantom is attached again within a minute, the short cut working: %s", async (canList) => {
  const { rig, cloud } = await settled(inUse, ["i-node-a"]);
  cloud.canList = canList;
  rig.holders.clear();
  await rig.clock.advance(MINUTE);
  expect([...rig.holders]).toEqual(["i-node-a"]);
});

test("an orphan is seen at the next sweep", async () => {
  const { rig } = await settled([node("node-a")], [], { freeOrphans: true });
  rig.holders.add("i-node-a");
  // With no attach time from the cloud, its two minutes run from the first sighting.
  await rig.clock.advance(2 * MINUTE + 35 * SECOND);
  expect(rig.calls).toEqual(["detach i-node-a"]);
});

test("an old orphan that keeps a pod waiting is freed within a minute", async () => {
  const { rig } = await settled([node("node-a")], [], { freeOrphans: true });
  rig.attachedSinceMs = rig.clock.wallMs() - 5 * MINUTE;
  rig.holders.add("i-node-a");
  rig.put(pod("node-b", { state: "starting" }));
  await rig.clock.advance(MINUTE);
  expect(rig.calls).toEqual(["detach i-node-a", "attach i-node-b"]);
});

test("a disk that was moved by hand between two sweeps is found by the whole one", async () => {
  const { rig, running } = await settled(inUse, ["i-node-a"]);
  rig.holders.clear();
  rig.holders.add("i-elsewhere");
  await rig.clock.advance(11 * MINUTE);
  expect(running.findings().map(({ volume }) => volume)).toContain(uniqueName());
});
