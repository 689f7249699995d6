import { pathToFileURL } from "node:url";
import { expect } from "vitest";
import { permissionsOf } from "../lab/chart.ts";
import { Program } from "../lab/processes.ts";
import { findOnPath, projectFile } from "../lab/programs.ts";
import { test } from "./fixture.ts";

const EMPTY_DIR = { volumes: [{ name: "cache", emptyDir: {} }] };

test("refusals, warnings, result lines and exit codes are those of the real kubectl", async ({ lab, scene, a }) => {
  await scene.start();
  await scene.daemon("logs", a);
  await scene.statefulSet("cache", { spec: EMPTY_DIR });
  await lab.run(a, [], { name: "bare", metadata: { labels: { app: "bare" } } });
  await lab.run(a, [], { name: "static", metadata: { annotations: { "kubernetes.io/config.mirror": "x" } } });
  await lab.run(a, [], { name: "done", spec: EMPTY_DIR });
  await lab.api.patchStatus("pods", "done", { phase: "Succeeded" });
  await scene.daemon("stray", a);
  await lab.api.delete("daemonsets", "stray");
  const all = ["--ignore-daemonsets", "--delete-emptydir-data=true", "--force"];
  const kubectl = async (args) => {
    const flags = [`--kubeconfig=${lab.plane.adminKubeconfig}`, `--cache-dir=${lab.scratch.path}`];
    const program = lab.own(new Program(lab.plane.programs.kubectl, ["drain", ...flags, ...args]));
    await program.exited;
    return program;
  };
  // kubectl lists its causes in no fixed order and stutters in one, and only mooring prints a plan.
  const words = ({ lines, exit }) => ({
    code: exit.code,
    lines: lines
      .filter((line) => !/^(plan for| {2})/.test(line))
      .map((line) =>
        line
          .replace(/^Warning: |[[\]]|cannot delete (?=cannot)/g, "")
          // 1.30 lacks this word, and a space after one "error:".
          .replace("Pods declare", "Pods that declare")
          .split(/; |, (?=cannot|continuing)|error: ?/)
          .sort()
          .join("|"),
      )
      .sort(),
  });

  for (const args of [
    ["node-a", "--dry-run=client"],
    ["node/node-a", "--dry-run=client", "--ignore-daemonsets", "--force=false"],
    [...all, "node-a", "--dry-run=client"],
    [...all, "-l", "kubernetes.io/hostname=node-a", "--dry-run=server", "--chunk-size=1"],
    ["--force", "node-a", "--pod-selector", "app in (bare)", "--dry-run=client", "--grace-period", "-1"],
  ]) {
    const ours = scene.command(args);
    await ours.exited;
    expect(words(ours), args.join(" ")).toEqual(words(await kubectl(args)));
  }
  expect([scene.evicted, (await lab.api.get("nodes", "node-a")).spec.unschedulable]).toEqual([[], undefined]);

  const real = await scene.command(["node-a", ...all]).ended(0);
  const pods = ["bare", "cache-0", "done", "stray"];
  expect(real.output.toSorted()).toEqual(
    [
      "node/node-a cordoned",
      "node/node-a drained",
      ...pods.flatMap((pod) => [`evicting pod default/${pod}`, `pod/${pod} evicted`]),
    ].sort(),
  );
  expect(words(await scene.command(["node-a", ...all]).ended(0))).toEqual(words(await kubectl(["node-a", ...all])));
});

test("a dry run prints the plan and its warnings, and writes nothing", async ({ lab, scene, a }) => {
  await scene.start();
  await scene.database("db", { replicas: 2 });
  await scene.statefulSet("web");
  const b = await lab.node("node-b");
  const drivers = [{ name: lab.drivers[0].name, nodeID: b.machine.nodeId, allocatable: { count: 1 } }];
  await lab.api.delete("csinodes", b.name);
  await lab.api.create("csinodes", { metadata: { name: b.name }, spec: { drivers } });
  const proxy = await lab.proxy();

  const drain = await scene.command(["--dry-run", a.name], { url: proxy.url }).ended(0);
  expect(drain.output.slice(1, 5)).toEqual([
    "plan for node/node-a:",
    "  at once: default/web-0",
    "  move 1: default/db-0, with default/data-db-0",
    "  move 2: default/db-1, with default/data-db-1",
  ]);
  expect(drain.lines.filter((line) => line.startsWith("Warning"))).toEqual([
    expect.stringMatching(/db-1 will have nowhere to go.*attach limit/),
  ]);
  expect(proxy.requests().filter(({ verb }) => !["get", "list", "watch"].includes(verb))).toEqual([]);
});

test("several nodes are all cordoned first, and one that fails does not stop the next", async ({ lab, scene, a }) => {
  await scene.start();
  await scene.database("db");
  const [b, c] = [await lab.node("node-b"), await lab.node("node-c")];
  await lab.run(b, [], { name: "bare" });

  const drain = await scene.command(["node-b", "node-a"]).ended(1);
  expect(drain.output.slice(0, 2)).toEqual(["node/node-b cordoned", "node/node-a cordoned"]);
  expect(drain.output.at(-1)).toBe("node/node-a drained");
  expect(drain.lines.join("\n")).toContain(
    "There are pending nodes to be drained:\n node-b\ncannot delete Pods that declare no controller",
  );
  expect([scene.disksOn(a), scene.disksOn(c).length]).toEqual([[], 1]);
});

test("an eviction whose reply is lost cannot hit the replacement, and a lagging watch cannot hide a disk", async ({
  lab,
  scene,
  driver,
  a,
}) => {
  await scene.start();
  const [data] = await scene.database("db");
  const b = await lab.node("node-b");
  const late = await lab.volume();
  const [detach, lateDetach] = [data, late].map((volume) => driver.faults.hold("unpublish", volume));
  const proxy = await lab.proxy();
  proxy.loseAnswer({ resource: "pods/eviction" });

  // The late pod has no controller, and a watch that catches up can show it for a moment.
  const drain = scene.command(["node-a", "-o=json", "--wait-for=detached", "--force"], { url: proxy.url });
  await drain.reported("volume", { phase: "detaching" });
  expect(JSON.parse(proxy.requests({ resource: "pods/eviction" })[0].body).deleteOptions.preconditions.uid).toMatch(
    /-/,
  );
  const lags = ["pods", "nodes"].map((resource) => proxy.lag(resource));
  await lab.pod(a, late, { name: "late" });
  await lab.attached(late, a);
  await lab.deletePod(lab.pods.get("late"));
  detach.end();
  await drain.reported("volume", { volume: late.disk.uniqueName });
  await scene.expectWaiting(drain, b);
  for (const end of [...lags, lateDetach.end]) end();
  await drain.result();
  expect([scene.disksOn(a), scene.evicted.filter((name) => name === "db-0")]).toEqual([[], ["db-0"]]);
});

test("what keeps it from working is said in one line, with the next step", async ({ lab, scene, a }) => {
  await lab.run(a, [], { name: "bare" });
  const lacking = (key) =>
    lab.plane.tokenFor(
      Object.fromEntries(
        Object.entries(permissionsOf(lab, "guard", /-drain/)).filter(([name]) => !name.startsWith(key)),
      ),
    );
  const said = async (args, options, code = 1) => (await scene.command(args, options).ended(code)).lines.join("\n");
  const [unknown, unreachable, blind, powerless] = await Promise.all([
    said(["node-z"]),
    said(["node-a"], { url: "https://127.0.0.1:1" }),
    said(["node-a"], { token: await lacking("volumeattachments") }),
    said(["node-a", "--force"], { token: await lacking("pods/eviction") }),
  ]);
  expect(unknown).toBe('mooring: nodes "node-z" not found; see kubectl get nodes');
  expect(unreachable).toMatch(
    /^mooring: cannot list .* no answer from the API server .* check its address and that it runs$/,
  );
  expect(blind).toMatch(
    /^mooring: cannot list volumeattachments: .*grant "list" on "volumeattachments" to mooring's account$/,
  );
  expect(powerless).toContain('grant "create" on "pods/eviction"');
  expect(await said(["node-a", "--force"], { token: await lacking("poddisruptionbudgets") }, 0)).toContain(
    "budgets are not checked in advance",
  );
});

test("on a terminal it shows each volume's progress, and then each pod's downtime", async ({
  lab,
  scene,
  driver,
  skip,
}) => {
  const script = findOnPath("script");
  if (!script || process.platform !== "linux") skip("needs util-linux's script for a terminal");
  await scene.start();
  const [data] = await scene.database("db");
  await lab.node("node-b");
  const detach = driver.faults.hold("unpublish", data);
  const words = [
    process.execPath,
    projectFile("dist/mooring.js"),
    "drain",
    "node-a",
    "--wait-for=ready",
    `--kubeconfig=${lab.plane.adminKubeconfig}`,
  ];
  const line = `stty cols 120 rows 30; ${words.map((word) => `'${word}'`).join(" ")}`;
  const terminal = lab.own(new Program(script, ["-qec", line, "/dev/null"], { NO_COLOR: "1", PATH: process.env.PATH }));
  await lab.until("the detach is shown", () => terminal.lines.some((shown) => shown.includes("detaching")));
  detach.end();
  expect((await terminal.exited).code, terminal.tail()).toBe(0);
  const text = terminal.lines.join("\n");
  expect(text).toMatch(/default\/data-db-0 .*detaching \d\.\ds/);
  expect(text).toMatch(
    /POD +OUTCOME +NODE +DETACHED +ATTACHED +DOWNTIME\s+default\/db-0 +ready +node-b +\d+\.\ds +\d+\.\ds +\d+\.\ds/,
  );
});

test("the library reports progress, rejects unless drained, and leaves nothing running", async ({ lab, scene, a }) => {
  await scene.start();
  const [data] = await scene.database("db");
  await lab.node("node-b");
  const release = a.stickOnUnmount(data);
  const call = (body) => {
    const source = `import { drain, DrainError } from ${JSON.stringify(pathToFileURL(projectFile("dist/lib/index.js")))};
      const options = { nodes: ["node-a"], kubeconfig: ${JSON.stringify(lab.plane.adminKubeconfig)} }; ${body}`;
    return lab.own(new Program(process.execPath, ["--input-type=module", "-e", source]));
  };
  const outputOf = async (program) => {
    await lab.until("the program ends by itself", () => program.exit);
    return program.lines.join("\n");
  };

  const aborted = call(`const abort = new AbortController();
    const onEvent = (event) => event.phase === "unmounting" && abort.abort();
    const error = await drain({ ...options, signal: abort.signal, onEvent }).catch((error) => error);
    console.log(error instanceof DrainError, error.result.nodes[0].outcome, error.result.nodes[0].remaining[0].claim);`);
  expect(await outputOf(aborted)).toBe("true aborted default/data-db-0");
  const thrown = call(`console.log(await drain({ ...options, onEvent() { throw "mine"; } }).catch(String));`);
  expect(await outputOf(thrown)).toBe("mine");
  release();
  expect(await outputOf(call("console.log((await drain(options)).nodes[0].outcome);"))).toBe("drained");
  expect(scene.disksOn(a)).toEqual([]);
});
