import { expect, test } from "vitest";
import { attachment, holder } from "../../../test/support/objects.ts";
import { TestProcess } from "../../../test/support/process.ts";
import { sleep } from "../../util/timers.ts";

const SECOND = 1_000;
const REFUSED = { ok: false, code: 13, message: "no" };

/** The volume is mounted on a machine that the cloud shows stopped, and no pod wants it. */
function stoppedHolder() {
  const rig = new TestProcess([attachment("node-a"), holder({ ready: false })], ["i-node-a"]);
  rig.power.set("i-node-a", "stopped");
  const startMachine = () => rig.power.set("i-node-a", "running");
  return { rig, startMachine };
}

test("a cloud's detach is not sent if the machine starts during the reads before it", async () => {
  const { rig, startMachine } = stoppedHolder();
  rig.detach = async () => REFUSED;
  rig.beforeCloudDetach = () => {
    startMachine();
    return sleep(rig.clock, 10 * SECOND);
  };
  rig.start({ cloud: true });
  await rig.clock.advance(120 * SECOND);
  expect(rig.power.get("i-node-a")).toBe("running");
  expect([...rig.holders]).toEqual(["i-node-a"]);
});

test("a throttled detach is not repeated once the machine has started", async () => {
  const { rig, startMachine } = stoppedHolder();
  const answers = [];
  rig.detach = async (_request, { maySend }) => {
    answers.push(await maySend());
    startMachine();
    await sleep(rig.clock, 10 * SECOND);
    answers.push(await maySend());
    return REFUSED;
  };
  rig.start({ cloud: true, driver: "native" });
  await rig.clock.advance(120 * SECOND);
  expect(answers).toEqual([true, false]);
});

test.each([3, 8])("a cloud's detach whose reads take %i s is sent on evidence that is read again", async (seconds) => {
  const { rig } = stoppedHolder();
  rig.detach = async () => REFUSED;
  let tries = 0;
  rig.beforeCloudDetach = () => {
    tries += 1;
    return sleep(rig.clock, seconds * SECOND);
  };
  rig.start({ cloud: true });
  await rig.clock.advance(120 * SECOND);
  expect([tries, [...rig.holders]]).toEqual([1, []]);
});

test("a detach that has waited is not sent if etcd was restored meanwhile", async () => {
  const rig = new TestProcess([attachment("node-a"), holder()], ["i-node-a"]);
  const snapshot = rig.server.store.snapshot();
  const answers = [];
  rig.detach = async (_request, { maySend }) => {
    answers.push(await maySend());
    rig.server.store.restore(snapshot);
    await sleep(rig.clock, 6 * SECOND);
    answers.push(await maySend());
    return REFUSED;
  };
  rig.start({ driver: "native" });
  await rig.clock.advance(SECOND);
  rig.put(holder({ inUse: [] }));
  await rig.clock.advance(18 * SECOND);
  expect(answers).toEqual([true, false]);
});
