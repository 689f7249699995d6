import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parseMapping } from "../../src/adapters/fence-agent/mapping.ts";
import { needFenceAgent } from "../lab/optional-programs.ts";
import { until } from "../lab/wait.ts";
import { newAuthority } from "../support/http/authority.ts";
import { scratch, scriptedAgent, startFence } from "./fence-rig.ts";
import { BRIEF, PATIENT, useEnv } from "./rig.ts";

const PASSWORD = "s3cret pass=word";
const mapping = (document) => parseMapping(JSON.stringify(document), "map");
const read = async (provider, node = "a", options = PATIENT) => (await provider.readPower([node], options)).get(node);
const key = (provider, nodeName) => provider.machineKey({ nodeName, providerId: "", nodeId: "" });

test("off is not trusted without --machines-never-suspend, and nothing is switched", async (context) => {
  const file = join(scratch(), "status");
  writeFileSync(file, "off");
  const nodes = mapping({ nodes: { a: { status_file: file } } });
  const provider = startFence(needFenceAgent("fence_dummy", context), nodes, false);
  expect(await read(provider)).toMatchObject({
    power: "suspended",
    mayBeOff: true,
    detail: expect.stringContaining("--machines-never-suspend"),
  });
  expect(readFileSync(file, "utf8")).toBe("off");
});

test("fence_redfish reads a BMC with the mapped credentials, by GET alone", async (context) => {
  const program = needFenceAgent("fence_redfish", context);
  const methods = new Set();
  const bmc = createServer(await (await newAuthority()).issue("bmc"), ({ method, url, headers }, response) => {
    methods.add(method);
    const isAllowed = headers.authorization === `Basic ${btoa(`admin:${PASSWORD}`)}`;
    response.writeHead(isAllowed ? 200 : 401).end(isAllowed ? JSON.stringify({ PowerState: url.slice(1) }) : "");
  });
  await new Promise((resolve) => bmc.listen(0, "127.0.0.1", resolve));
  onTestFinished(() => bmc.close());
  useEnv({});
  const defaults = {
    ip: "127.0.0.1",
    ipport: bmc.address().port,
    ssl_insecure: 1,
    username: "admin",
    password: PASSWORD,
  };
  const nodes = {
    a: { systems_uri: "/On" },
    b: { "systems-uri": "/Off" },
    c: { systems_uri: "/Off", password: "wrong" },
  };
  const readings = await startFence(program, mapping({ defaults, nodes })).readPower(["a", "b", "c"], PATIENT);
  expect([...readings.values()].map(({ power }) => power)).toEqual(["running", "stopped", "unknown"]);
  expect([...methods]).toEqual(["GET"]);
});

test("options go on standard input, between two requests for the status, and none on the command line", async () => {
  const { program, here } = scriptedAgent('printf "%s\\n%s" "$#" "$input" > "$here/seen"; echo "Status: ON"');
  await read(startFence(program, mapping({ defaults: { password: PASSWORD }, nodes: { a: null } })));
  const seen = readFileSync(join(here, "seen"), "utf8").split("\n");
  expect(seen).toEqual(["0", "action=status", `password=${PASSWORD}`, "plug=a", "action=status"]);
});

test("only mapped nodes are covered, and with no file every node whose name is safe", async () => {
  const { program, here } = scriptedAgent('touch "$here/ran"');
  const [mapped, all] = [startFence(program, mapping({ nodes: { a: null } })), startFence(program)];
  expect([key(mapped, "a"), key(mapped, "b"), key(all, "b")]).toEqual(["a", undefined, "b"]);
  for (const name of ["a\naction=off", "a,b", ""]) {
    expect([key(all, name), (await read(all, name)).power]).toEqual([undefined, "unknown"]);
  }
  expect(existsSync(join(here, "ran"))).toBe(false);
});

test.for([
  "echo 'usage: fence [options]' >&2; exit 2",
  "echo 'Status: OFF'; exit 1",
  "echo 'Status: OFF'",
  "echo 'Status: ERROR'",
  "echo 'Status: OFF'; kill -9 $$",
  "head -c 5000000 /dev/zero; exit 2",
])("an agent that does `%s` gives no reading", async (script) => {
  expect((await read(startFence(scriptedAgent(script).program))).power).toBe("unknown");
});

test("an agent's complaint is passed on without the password or its debug output", async () => {
  const { program } = scriptedAgent(`echo "DEBUG: token abc" >&2; echo "1 ERROR: Failed: bad" $input >&2; exit 1`);
  const { detail } = await read(startFence(program, mapping({ nodes: { a: { password: PASSWORD } } })));
  expect(detail).toBe(
    "the fence agent exited with 1 and gave no status: Failed: bad action=status password=[hidden] plug=a action=status",
  );
});

function isAlive(pid) {
  try {
    return !/^\d+ \(.*\) Z/.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return false;
  }
}

test("at most eight agents run, and hung ones are ended with their children", async (context) => {
  context.skip(!existsSync("/proc/self/stat"), "it looks for the processes in /proc");
  const { program, here } = scriptedAgent('sleep 600 & touch "$here/pids/$$" "$here/pids/$!"; wait');
  mkdirSync(join(here, "pids"));
  const pids = () => readdirSync(join(here, "pids"));
  const provider = startFence(program);
  const nodes = Array.from({ length: 30 }, (_, n) => `node-${n}`);
  const readings = provider.readPower(nodes, PATIENT);
  await until("eight agents hang", () => pids().length >= 16);
  expect((await read(provider, "late", BRIEF)).detail).toBe("timed out waiting for other runs of the fence agent");
  expect(pids().filter(isAlive)).toHaveLength(16);
  provider.close();
  expect([...(await readings).values()].map(({ power }) => power)).toEqual(nodes.map(() => "unknown"));
  await until("all have ended", () => !pids().some(isAlive));
});

test("machines whose agent hung do not hold up the others next time", async () => {
  const { program } = scriptedAgent('case "$input" in *plug=dead*) sleep 600;; esac; echo "Status: ON"');
  const provider = startFence(program);
  const dead = Array.from({ length: 8 }, (_, n) => `dead-${n}`);
  const first = await provider.readPower(dead, { timeoutMs: 3_000 });
  expect(first.get("dead-0").detail).toBe("the fence agent timed out and was ended");
  void provider.readPower(dead, { timeoutMs: 600_000 });
  expect((await read(provider)).power).toBe("running");
});

test("a program that is not there is refused at the start, and a command line is not quoted", () => {
  expect(() => startFence("/nonexistent/fence_x")).toThrow("--fence-agent /nonexistent/fence_x is not a program");
  expect(() => startFence("fence_x -p hunter2")).toThrow(/^--fence-agent is not a program/);
});
