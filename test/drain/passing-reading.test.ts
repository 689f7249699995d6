import { expect } from "vitest";
import { permissionsOf } from "../lab/chart.ts";
import { Fleet } from "../lab/fleet.ts";
import { test } from "./fixture.ts";

const SEEN_OFF_LAPSES_MS = 5_000;

test("a drain's reading of a stopped machine frees nothing once it is old", async ({ lab, scene, onTestFinished }) => {
  const fleet = await Fleet.start(lab, "aws");
  onTestFinished(() => fleet.close());
  const start = () => lab.controller({ drivers: [fleet.driver] });
  const first = await start();
  const { node, volume, pod } = await fleet.busyNode("old");
  await fleet.stop(node);
  await node.setReady("Unknown");
  await lab.deletePod(pod, { force: true });
  await first.kill();

  const token = await lab.plane.tokenFor(permissionsOf(lab, "guard", /-drain|-guard/));
  const drain = () => scene.command(["old", "-o", "json", ...fleet.flags], { token, env: fleet.server.env });
  const cutShort = drain();
  const marks = async () => Object.keys((await lab.attachment(volume, node)).metadata.annotations);
  await lab.until("it has told the controller", async () => (await marks()).some((key) => key.endsWith("-off")));
  await cutShort.kill();
  const lapsedAtMs = Date.now() + SEEN_OFF_LAPSES_MS;
  await lab.until("the machine could have been started again", () => Date.now() > lapsedAtMs);

  const controller = await start();
  await lab.barrier(await fleet.node("spare"), fleet.driver);
  expect(volume.calls).toEqual(["publish old"]);
  await drain().result();
  expect(await controller.grounds(volume)).toEqual(["machine-off"]);
});
