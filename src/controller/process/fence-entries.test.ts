import { expect, test } from "vitest";
import { failure, TestApi } from "../../../test/support/api.ts";
import { attachment, holder, nodeLease, pod, withBasics } from "../../../test/support/objects.ts";
import type { Power } from "../../core/evidence/provider.ts";
import { sleep } from "../../util/timers.ts";
import type { Provider } from "../ports/storage.ts";
import { GUARD_DEFAULTS, type RunOptions } from "./options.ts";
import { run } from "./run.ts";

const RECORD = "kube-node-lease/mooring-fence.node-a";
const MINUTE = 60_000;

/** node-a runs a pod with a volume. Its kubelet and what its fence entry says are set apart. */
class Rig extends TestApi {
  says: Power = "running";
  entry = "first";
  uuid: string | undefined;
  renews = true;
  runs = 0;

  constructor() {
    super();
    this.put(...withBasics([holder(), pod("node-a"), attachment("node-a", { byStock: true })]));
    this.boot("boot-1");
    const beat = () => {
      if (this.renews) this.put(nodeLease("node-a", new Date(this.clock.wallMs()).toISOString()));
      this.clock.after(10_000, beat);
    };
    beat();
  }

  boot(bootID: string) {
    this.server.change("nodes", "node-a", { status: { nodeInfo: { bootID } } }, "kubelet");
  }

  guard(options: Partial<RunOptions> = {}) {
    const provider: Provider = {
      name: "fence-agent",
      driver: undefined,
      disks: undefined,
      machineKey: ({ nodeName }) => (nodeName === "node-a" ? nodeName : undefined),
      entryOf: (nodeName) => (nodeName === "node-a" ? this.entry : undefined),
      identify: async () => ({ ok: true, value: this.uuid }),
      readPower: async (keys) => {
        this.runs += 1;
        await sleep(this.clock, 1_000);
        return new Map(keys.map((key) => [key, { power: this.says, detail: this.says, tagged: false }]));
      },
      close: () => undefined,
    };
    const telemetry = { operation: () => undefined, released: () => undefined };
    const { clock, log } = this;
    return run(
      { ...GUARD_DEFAULTS, repairs: GUARD_DEFAULTS.repairs.filter((repair) => repair !== "hold"), ...options },
      { clock, log, random: () => 0.5, api: this.transport(), drivers: [], provider, telemetry },
    );
  }

  /** Runs a guard for a while, and ends it. */
  async watch(forMs: number, options: Partial<RunOptions> = {}) {
    const guard = this.guard(options);
    await this.clock.advance(forMs);
    guard.stop();
    await this.clock.advance(10_000);
  }

  /** The kubelet falls silent and the entry says "off". Gives whether a new guard acts on that. */
  async failsOver() {
    Object.assign(this, { renews: false, says: "stopped" });
    await this.watch(MINUTE);
    return this.count("delete", "pods") > 0;
  }

  get verdict() {
    const stored = this.server.store.get("leases", RECORD)?.metadata.annotations?.["mooring/fence-entry"];
    return stored && JSON.parse(stored).verdict;
  }

  get writes() {
    return this.requests.filter(({ verb }) => verb !== "get" && verb !== "list").length;
  }
}

test("an entry that was never seen on is not believed, and the log names the node", async () => {
  const rig = new Rig();
  expect(await rig.failsOver()).toBe(false);
  await rig.watch(2 * MINUTE);
  expect(rig.warnings.join()).toMatch(/will not be failed over: its fence entry has not been seen "on"/);
});

test("one that was seen on is believed by a successor, and a settled node gets one write and one run an hour", async () => {
  const rig = new Rig();
  await rig.watch(150 * MINUTE);
  expect([rig.verdict, rig.writes, rig.runs, rig.warnings]).toEqual(["on-while-alive", 1, 3, []]);
  await rig.watch(MINUTE);
  expect(rig.writes).toBe(1);
  expect(await rig.failsOver()).toBe(true);
});

test("on while the kubelet is silent proves nothing", async () => {
  const rig = new Rig();
  rig.renews = false;
  await rig.watch(5 * MINUTE);
  expect(await rig.failsOver()).toBe(false);
});

test("a record does not pass to a changed entry", async () => {
  const rig = new Rig();
  await rig.watch(MINUTE);
  rig.entry = "second";
  expect(await rig.failsOver()).toBe(false);
});

test("nor to another machine under the name", async () => {
  const rig = new Rig();
  await rig.watch(MINUTE);
  rig.server.change("nodes", "node-a", { status: { nodeInfo: { systemUUID: "another" } } }, "kubelet");
  expect(await rig.failsOver()).toBe(false);
});

test("nor to whichever machine had the name when its Node was deleted unseen", async () => {
  const rig = new Rig();
  await rig.watch(MINUTE);
  rig.server.remove("nodes", "node-a", "person");
  expect(await rig.failsOver()).toBe(false);
});

test("a record outlives the Node, and goes with the node's last volume", async () => {
  const rig = new Rig();
  await rig.watch(MINUTE);
  rig.clock.after(2_000, () => rig.server.remove("nodes", "node-a", "person"));
  expect(await rig.failsOver()).toBe(true);
  for (const { metadata } of rig.server.store.all("volumeattachments")) {
    rig.server.remove("volumeattachments", metadata.name, "person");
    rig.server.change("volumeattachments", metadata.name, { metadata: { finalizers: null } }, "person");
  }
  await rig.watch(MINUTE);
  expect(rig.verdict).toBeUndefined();
});

test("one off while the kubelet renews outweighs every on, until a person deletes the record", async () => {
  const rig = new Rig();
  for (const says of ["running", "stopped", "running"] as const) {
    rig.says = says;
    await rig.watch(MINUTE);
  }
  expect(rig.verdict).toBe("off-while-alive");
  expect(await rig.failsOver()).toBe(false);
  rig.server.remove("leases", RECORD, "person");
  Object.assign(rig, { renews: true, says: "running" });
  await rig.watch(MINUTE);
  expect(await rig.failsOver()).toBe(true);
});

test.for([
  ["boot-1", "off-while-alive"],
  ["boot-2", "on-while-alive"],
])("after an off, a kubelet that returns and a little later shows %s leaves the entry %s", async ([boot, verdict]) => {
  const rig = new Rig();
  rig.guard();
  await rig.clock.advance(MINUTE);
  Object.assign(rig, { renews: false, says: "stopped" });
  await rig.clock.advance(35_000);
  Object.assign(rig, { renews: true, says: "running" });
  await rig.clock.advance(12_000);
  rig.boot(boot);
  await rig.clock.advance(MINUTE);
  expect(rig.verdict).toBe(verdict);
});

test.for([
  ["4210aabb-ccdd-eeff-0011-223344556677", true],
  ["BBAA1042-DDCC-FFEE-0011-223344556677", true],
  ["4210aabb-ccdd-eeff-0011-223344556678", false],
] as const)("an entry that leads to the machine %s is believed: %s", async ([uuid, isBelieved]) => {
  const rig = new Rig();
  const nodeInfo = { systemUUID: "4210AABB-CCDD-EEFF-0011-223344556677" };
  rig.server.change("nodes", "node-a", { status: { nodeInfo } }, "kubelet");
  rig.uuid = uuid;
  await rig.watch(MINUTE);
  expect(await rig.failsOver()).toBe(isBelieved);
});

test("a dry run writes no record, and knows what it has seen", async () => {
  const rig = new Rig();
  await rig.watch(5 * MINUTE, { repairs: [] });
  expect([rig.writes, rig.warnings]).toEqual([0, []]);
});

test("a guard that may not store a record says so, and goes by what it has seen", async () => {
  const rig = new Rig();
  rig.intercept = ({ verb, resource }) => (verb === "create" && resource === "leases" ? failure(403) : undefined);
  rig.guard();
  await rig.clock.advance(MINUTE);
  expect(rig.warnings.join()).toMatch(/will be lost at a restart/);
  Object.assign(rig, { renews: false, says: "stopped" });
  await rig.clock.advance(MINUTE);
  expect(rig.count("delete", "pods")).toBe(1);
});
