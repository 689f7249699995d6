import { expect } from "vitest";
import { test, underBothControllers } from "./fixture.ts";

underBothControllers((each) => {
  each("volumes move one at a time, by priority, within their budget", async ({ lab, scene, a }) => {
    await scene.start();
    const low = await scene.database("low", { replicas: 2 });
    const [high] = await scene.database("top", { priority: 10 });
    await scene.deployment("web", { replicas: 2 });
    await scene.budget("low", "low", { maxUnavailable: 1 }, 2);
    await lab.node("node-b");

    const { pod } = await scene.drain().result();
    const databases = scene.evictions.filter((eviction) => !eviction.pod.startsWith("web"));
    const places = ({ disks }) => [high, ...low].map(({ disk }) => disks[disk.handle]).join(" ");
    expect(databases.map((eviction) => `${eviction.pod}: ${places(eviction)}`)).toEqual([
      "top-0: node-a node-a node-a",
      "low-0: node-b node-a node-a",
      "low-1: node-b node-b node-a",
    ]);
    expect(scene.evicted.slice(0, 3).filter((name) => name.startsWith("web"))).toHaveLength(2);
    expect([scene.disksOn(a), low[1].holders]).toEqual([[], ["node-b"]]);
    expect(pod["top-0"]).toMatchObject({ outcome: "ready", movedTo: "node-b", readyMs: expect.any(Number) });
  });

  each("a budget that blocks is named, and its group leaves its turn to the next", async ({ lab, scene, a }) => {
    await scene.start();
    await scene.database("guarded", { replicas: 2, priority: 10 });
    await scene.database("other");
    await scene.budget("one-down", "guarded", { maxUnavailable: 1 }, 2);
    const b = await lab.node("node-b");
    b.readiesPods = false;

    const drain = scene.drain();
    const blocked = await drain.reported("blocked", { pod: "default/guarded-1" });
    expect(blocked).toMatchObject({ budget: "default/one-down", message: expect.stringContaining("one-down") });
    await scene.running("other", 1, b);
    expect(scene.evicted).toEqual(["guarded-0", "other-0"]);
    await scene.running("guarded", 1, b);
    await lab.api.patchStatus("pods", "guarded-0", { conditions: [{ type: "Ready", status: "True" }] });
    await drain.result();
    expect(scene.disksOn(a)).toEqual([]);
  });

  each("a timeout names each volume with its finding, and a second run carries on", async ({ lab, scene, a }) => {
    await scene.start();
    const [stuck, next] = await scene.database("db", { replicas: 2 });
    const b = await lab.node("node-b");
    const release = a.stickOnUnmount(stuck);

    const first = scene.drain();
    await first.reported("volume", { phase: "unmounting" });
    await lab.until("db-0 is replaced", () => lab.pods.get("db-0")?.spec.nodeName === b.name);
    await scene.expectWaiting(first, b);
    first.signal("SIGINT");
    const { outcome, remaining } = await first.result(1);
    expect([
      outcome,
      ...remaining.map(({ claim, phase, finding }) => `${claim} ${phase} ${finding?.code}`).sort(),
    ]).toEqual(["aborted", "default/data-db-0 unmounting stuck-unmount", "default/data-db-1 waiting undefined"]);

    const second = scene.command(["node-a", "--timeout=5s"]);
    await second.ended(1);
    expect(second.lines.join("\n")).toMatch(
      /volume default\/data-db-0 \(unmounting\): the kubelet still lists it as in use\n {2}stuck-unmount[\s\S]*global timeout reached: 5s/,
    );
    release();
    await scene.drain().result();
    expect([scene.disksOn(a), next.calls.filter((call) => call.startsWith("un")).length > 0]).toEqual([[], true]);
  });

  each(
    "--wait-only changes nothing, and ends when another tool's evictions have freed the disks",
    async ({ lab, scene, driver, a }) => {
      await scene.start();
      const [data] = await scene.database("db");
      await lab.running(await scene.daemon("logs", a, [await lab.volume()]));
      await lab.run(a, [], { name: "stateless" });
      const b = await lab.node("node-b");
      const detach = driver.faults.hold("unpublish", data);

      const drain = scene.drain("--wait-only");
      await drain.reported("plan");
      await scene.expectWaiting(drain, b);
      expect([lab.nodes.get("node-a").spec.unschedulable, scene.evicted.includes("db-0")]).toEqual([undefined, false]);
      await lab.api.patch("nodes", a.name, { spec: { unschedulable: true } });
      await lab.deletePod(lab.pods.get("db-0"));
      await drain.reported("volume", { phase: "detaching" });
      await scene.expectWaiting(drain, b);
      detach.end();
      expect((await drain.result()).staying).toHaveLength(1);
      expect([data.holders.includes("node-a"), lab.pods.get("stateless").metadata.deletionTimestamp]).toEqual([
        false,
        undefined,
      ]);
    },
  );
});

test("a budget that allows nothing is asked until its operator removes it", async ({ lab, scene, a }) => {
  await scene.start();
  const [lone] = await scene.database("lone");
  await scene.statefulSet("pair", { replicas: 2, volumes: [await lab.volume()] });
  await scene.deployment("engine");
  await scene.budget("keep-one", "lone", { minAvailable: 1 }, 1);
  await scene.budget("keep-both", "pair", { maxUnavailable: 0 }, 2);
  await scene.budget("until-volumes-left", "engine", { minAvailable: 1 }, 1);
  await lab.node("node-b");

  const drain = scene.drain();
  // An operator's webhook may be waiting to see the eviction, so each pod is really asked for.
  for (const pod of ["default/lone-0", "default/pair-0"]) await drain.reported("evicting", { pod });
  await drain.reported("blocked", { pod: "default/lone-0" });
  expect(drain.warnings).toContain("default/lone-0: disruption budget default/keep-one allows no disruption");
  expect(drain.output.join()).not.toContain("disable-eviction");
  expect([scene.evicted, lone.holders]).toEqual([[], ["node-a"]]);

  for (const name of ["keep-one", "keep-both"]) await lab.api.delete("poddisruptionbudgets", name);
  await lab.until("the volumes have left", () => scene.disksOn(a).length === 0);
  expect(drain.exit).toBeUndefined();
  await lab.api.delete("poddisruptionbudgets", "until-volumes-left");
  expect((await drain.result()).outcome).toBe("drained");
});

test("budgets that stay hopeless are named, and leave no group half evicted", async ({ lab, scene, a }) => {
  await scene.start();
  await scene.statefulSet("pair", { replicas: 2, volumes: [await lab.volume()] });
  await scene.budget("one-of-two", "pair", { maxUnavailable: 1 }, 2);
  await scene.deployment("twice");
  for (const name of ["first", "second"]) await scene.budget(name, "twice", { maxUnavailable: 1 }, 1);
  await lab.node("node-b");

  const drain = scene.drain();
  const { errors } = await drain.result(1);
  expect([errors, scene.evicted]).toEqual([[expect.stringContaining("more than one PodDisruptionBudget")], []]);
  expect(drain.warnings).toContain("default/pair-1: disruption budget default/one-of-two never allows more than 1");
  expect(drain.warnings).toContain("budgets default/first and default/second all select it");
  await scene.drain("--disable-eviction").result();
  expect(scene.disksOn(a)).toEqual([]);
});

test("--wait-only takes a node that is gone for drained only with --ignore-not-found", async ({ scene }) => {
  await scene.start();
  await scene.command(["gone", "--wait-only"]).ended(1);
  await scene.command(["gone", "--ignore-not-found"]).ended(1);
  const drain = scene.command(["gone", "--wait-only", "--ignore-not-found", "-o", "json"]);
  expect((await drain.result()).outcome).toBe("drained");
});

test("pods that share a volume wait until their budget lets them all go", async ({ lab, scene, a }) => {
  await scene.start();
  await scene.statefulSet("pair", { replicas: 2, volumes: [await lab.volume()] });
  const b = await lab.node("node-b");
  await lab.run(b, [], { name: "third", metadata: { labels: { app: "pair" } } });
  const setReady = (status) => lab.api.patchStatus("pods", "third", { conditions: [{ type: "Ready", status }] });
  await setReady("False");
  await scene.budget("keep-one", "pair", { minAvailable: 1 }, 2);

  const drain = scene.drain();
  expect((await drain.reported("blocked")).message).toContain("allows 1 now, and 2 of the pods");
  await scene.expectWaiting(drain, b);
  expect(scene.evicted.filter((name) => name.startsWith("pair"))).toEqual([]);
  await setReady("True");
  await drain.result();
  expect(scene.disksOn(a)).toEqual([]);
});

test("--wait-for ready holds the next move until the replacement is ready", async ({ lab, scene }) => {
  await scene.start();
  await scene.database("db", { replicas: 2 });
  const b = await lab.node("node-b");
  b.readiesPods = false;
  const drain = scene.drain("--wait-for", "ready");
  await scene.running("db", 1, b);
  await scene.expectWaiting(drain, b);
  expect(scene.evicted).not.toContain("db-1");
  b.readiesPods = true;
  await lab.api.patchStatus("pods", "db-0", { conditions: [{ type: "Ready", status: "True" }] });
  expect((await drain.result()).pods.map(({ outcome }) => outcome)).toEqual(["ready", "ready"]);
});

test("--deadline moves as many at once as it must, and waits for no replacement", async ({ lab, scene, driver, a }) => {
  await scene.start();
  const volumes = await scene.database("db", { replicas: 3 });
  await lab.node("node-b");
  const detaches = volumes.map((volume) => driver.faults.hold("unpublish", volume));
  for (const volume of volumes) driver.faults.hang("publish", volume);

  const drain = scene.drain("--deadline=44s");
  await lab.until("all three detaches are in flight", () => detaches.every(({ hits }) => hits > 0));
  for (const detach of detaches) detach.end();
  expect((await drain.result()).pods.map(({ outcome }) => outcome)).toEqual(Array(3).fill("detached"));
  expect(scene.disksOn(a)).toEqual([]);
});

test("an attachment that no pod explains is awaited, and a pod that arrives late is evicted", async ({
  lab,
  scene,
  driver,
  a,
}) => {
  await scene.start();
  const [leftOver, late] = [await lab.volume(), await lab.volume()];
  const detach = driver.faults.hold("unpublish", leftOver);
  await lab.deletePod(await lab.run(a, leftOver));
  await lab.until("its detach is in flight", () => detach.hits > 0);
  const b = await lab.node("node-b");

  const drain = scene.drain("--force");
  expect((await drain.reported("plan")).volumes).toMatchObject([{ pods: [], phase: "detaching" }]);
  await lab.pod(a, late, { name: "late" });
  await drain.reported("gone", { pod: "default/late" });
  await scene.expectWaiting(drain, b);
  detach.end();
  await drain.result();
  expect(scene.disksOn(a)).toEqual([]);
});
