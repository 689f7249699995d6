import { expect } from "vitest";
import { test } from "../lab/fixture.ts";

test("the out-of-service taint takes no disk until the node's Lease stands still", async ({ lab, a, b }) => {
  const mooring = await lab.controller();
  const volume = await lab.volume();
  a.stickOnUnmount(volume);
  await lab.deletePod(await lab.run(a, volume), { force: true });
  const pod = await lab.pod(b, volume);
  await lab.taintOutOfService(a);
  await mooring.finding("node-alive", volume);
  await lab.barrier(b);
  expect(volume.holders).toEqual(["node-a"]);

  // Its Node stays Ready, so only the Lease shows the silence.
  await a.stop();
  lab.declareGround(volume, a);
  await lab.running(pod);
  expect(await mooring.grounds(volume)).toEqual(["operators-word"]);
});
