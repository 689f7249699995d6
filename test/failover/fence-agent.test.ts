import { readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect } from "vitest";
import { permissionsIn, RELEASES, render } from "../lab/chart.ts";
import { fenceVerdict } from "../lab/fence-records.ts";
import { needFenceAgent } from "../lab/optional-programs.ts";
import { expectUntouched, taintOf, test } from "./fixture.ts";

test("a fence agent's off moves a volume only with --machines-never-suspend, and only once its entry was seen on", async ({
  lab,
  a,
  b,
  skip,
  task,
}) => {
  const agent = needFenceAgent("fence_dummy", { skip, task });
  const c = await lab.node("node-c");
  const [map, powerOfA, powerOfB, mistyped] = ["map.json", "a", "b", "c"].map((name) => join(lab.scratch.path, name));
  // fence_dummy calls a machine that it does not find off.
  const entries = { [a.name]: powerOfA, [b.name]: powerOfB, [c.name]: mistyped };
  const nodes = Object.fromEntries(Object.entries(entries).map(([name, file]) => [name, { status_file: file }]));
  writeFileSync(map, JSON.stringify({ nodes }));
  for (const file of [powerOfA, powerOfB]) writeFileSync(file, "on");
  const values = { ...RELEASES.controller, fenceAgent: { program: agent } };
  const token = await lab.plane.tokenFor(permissionsIn(render(lab.plane.programs.helm, values), /-controller/));
  const start = (...more) =>
    lab.controller({
      user: { token },
      args: [`--fence-agent=${agent}`, `--fence-map=${map}`, "--force-detach-after=1s", ...more],
    });

  const wary = await start();
  const [volume, volumeOfC] = [await lab.volume(), await lab.volume()];
  const pod = await lab.run(a, volume);
  const podOfC = await lab.run(c, volumeOfC);
  const replacement = await lab.pod(b, volume);
  expect(await Promise.all([a, c].map((node) => fenceVerdict(lab, node)))).toEqual([
    "on-while-alive",
    "off-while-alive",
  ]);
  writeFileSync(powerOfA, "off");
  c.renews = false;
  await a.powerOff();
  // The Node still says Ready, so the first reading comes once the Lease is overdue, when "off" would suffice.
  await wary.logged("power reading", { node: a.name, power: "suspended" });
  await lab.barrier(b);
  await expectUntouched(lab, { node: a, volume, pod });
  await wary.terminate();

  const trusting = await start("--machines-never-suspend");
  await lab.running(replacement);
  expect(await trusting.grounds(volume)).toEqual(["machine-off"]);
  expect(await taintOf(lab, a)).toBe("mooring");
  await trusting.logged("power reading", { node: c.name, power: "stopped" });
  await lab.barrier(b);
  await expectUntouched(lab, { node: c, volume: volumeOfC, pod: podOfC });
  expect([powerOfA, powerOfB].map((file) => readFileSync(file, "utf8"))).toEqual(["off", "on"]);
});
