import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { Code } from "../../src/core/attachment/calls.ts";
import { AWS_SECRETS, ec2Ids } from "./ec2-server.ts";
import { ec2Error } from "./ec2-xml.ts";
import { scratch } from "./fence-rig.ts";
import { AWS, PATIENT, startCloud } from "./rig.ts";

const isDetach = ({ action }) => action === "ec2:DetachVolume";
const NO_KEYS = { AWS_ACCESS_KEY_ID: undefined, AWS_SECRET_ACCESS_KEY: undefined, AWS_SESSION_TOKEN: undefined };

test("a stopped instance that could have hibernated is not off", async () => {
  const { machine, power } = await startCloud(AWS);
  expect((await power(machine({ state: "stopped", hibernationEnabled: true }))).power).toBe("suspended");
});

test("a terminated instance is terminated until it vanishes, and its volume is held until released", async () => {
  const { world, machine, disk, read, power, detach } = await startCloud(AWS);
  const on = machine({ state: "terminated" });
  const held = disk(on);
  expect((await power(on)).power).toBe("terminated");
  world.allMachines.length = 0;
  expect((await power(on)).power).toBe("not-found");
  expect((await read(held)).holders).toHaveLength(1);
  expect((await detach(held, on)).ok).toBe(true);
  expect(held.attachments).toEqual([]);
});

test("a busy attachment is a pending detach, which is left to wait", async () => {
  const { server, machine, disk, read, detach } = await startCloud(AWS);
  const on = machine();
  const busy = disk(on, { state: "busy" });
  expect((await read(busy)).holders).toEqual([{ nodeId: on.id, pending: true }]);
  expect((await detach(busy, on)).ok).toBe(true);
  expect(server.calls.filter(isDetach)).toEqual([]);
});

test("an attach that is stuck can be cancelled, under the in-tree spelling too", async () => {
  const { machine, disk, read, detach } = await startCloud(AWS);
  const on = machine();
  const inTree = { handle: `aws://eu-west-1a/${disk(on, { state: "attaching" }).handle}` };
  expect((await read(inTree)).holders).toEqual([{ nodeId: on.id, pending: true }]);
  expect((await detach(inTree, on)).ok).toBe(true);
  expect((await read(inTree)).holders).toEqual([]);
});

test("hidden managed resources do not look deleted, and a managed volume is left alone", async () => {
  const { machine, disk, read, power, detach } = await startCloud(AWS);
  const on = machine({ managed: true });
  const managed = disk(on, {}, { managed: true });
  expect((await power(on)).power).toBe("running");
  expect((await read(managed)).state).toBe("unknown");
  expect((await detach(managed, on)).code).toBe(Code.FailedPrecondition);
});

test("IncorrectState is an OK only if the volume has then left", async () => {
  const { server, machine, disk, detach } = await startCloud(AWS);
  const on = machine();
  const held = disk(on);
  server.intercept = (call) => (isDetach(call) ? ec2Error("IncorrectState", "Unable to detach") : undefined);
  expect(await detach(held, on)).toMatchObject({ ok: false, message: expect.stringContaining("IncorrectState") });
  server.intercept = (call) => {
    if (isDetach(call)) held.attachments = [];
  };
  expect((await detach(held, on)).ok).toBe(true);
});

test("a listing goes on past an empty page, and starts again after a bad token", async () => {
  const { server, disk, read } = await startCloud(AWS);
  server.emptyFirstPage = true;
  server.intercept = () => (server.calls.length === 2 ? ec2Error("InvalidPaginationToken", "Expired") : undefined);
  expect((await read(disk())).state).toBe("found");
  expect(server.calls.map(({ params }) => params.has("NextToken"))).toEqual([false, true, false, true]);
});

test.for(["InvalidInstanceID.Malformed", "InvalidInstanceID.NotFound", "InvalidParameterValue"])(
  "%s from a search is never absence",
  async (code) => {
    const { server, machine, power } = await startCloud(AWS);
    server.intercept = () => ec2Error(code, "No");
    expect(await power(machine())).toMatchObject({ power: "unknown", detail: expect.stringContaining(code) });
  },
);

test("while a zone is disrupted, each other zone is asked by ID in one call, less its missing instances", async () => {
  const { provider, server, machine } = await startCloud(AWS);
  const all = Array.from({ length: 40 }, (_, n) => machine({ zone: AWS.zones[n % 2] }));
  const gone = { id: ec2Ids.instance(999), zone: AWS.zones[1] };
  const keys = [...all, gone].map(({ id, zone }) =>
    provider.machineKey({ nodeName: "", providerId: `aws:///${zone}/${id}`, nodeId: "" }),
  );
  server.failingZones.set(AWS.zones[0], "error");
  await provider.readPower(keys, PATIENT);
  server.calls.length = 0;
  const readings = await provider.readPower(keys, PATIENT);
  const expected = [...all.map((_, n) => (n % 2 ? "running" : "unknown")), "not-found"];
  expect(keys.map((key) => readings.get(key).power)).toEqual(expected);
  expect(server.calls.map(({ params }) => params.has("InstanceId.20"))).toEqual([true, true, true, true]);
});

test("a wave of detaches keeps within the rate limit, and those that would wait are handed back", async () => {
  const { machine, disk, detach } = await startCloud(AWS);
  const on = machine({ state: "terminated" });
  const results = await Promise.all(Array.from({ length: 150 }, () => detach(disk(on), on)));
  expect(new Set(results.map(({ code }) => code))).toEqual(new Set([undefined, Code.ResourceExhausted]));
});

test.for([
  ["SignatureDoesNotMatch", 403],
  ["AuthFailure", 401],
  ["InvalidParameterValue", 400],
])("credentials that EC2 quotes in %s are not passed on", async ([code, status]) => {
  const { server, machine, power } = await startCloud(AWS);
  server.intercept = () => ec2Error(code, Object.values(AWS_SECRETS).join("\n"), status);
  const { detail } = await power(machine());
  expect(detail).toContain(code);
  for (const secret of AWS.secrets) expect(detail).not.toContain(secret);
});

test("a credential process that fails is named once, without its output", async () => {
  const config = join(scratch(), "config");
  writeFileSync(config, `[default]\ncredential_process = echo ${AWS_SECRETS.AWS_SESSION_TOKEN}\n`);
  const { server, logged, machine, power } = await startCloud(AWS, { ...NO_KEYS, AWS_CONFIG_FILE: config });
  await power(machine());
  const { detail } = await power(machine());
  expect(detail).toMatch(/^the AWS SDK could not get credentials/);
  expect([logged, server.calls]).toEqual([[expect.stringContaining(detail)], []]);
});

test("a profile gives the credentials and the region", async () => {
  const config = join(scratch(), "config");
  const keys = `aws_access_key_id = ${AWS_SECRETS.AWS_ACCESS_KEY_ID}\naws_secret_access_key = x`;
  writeFileSync(config, `[profile harbor]\nregion = us-east-2\n${keys}\n`);
  const env = { ...NO_KEYS, AWS_REGION: undefined, AWS_CONFIG_FILE: config, AWS_PROFILE: "harbor" };
  const { server, machine, power } = await startCloud(AWS, env);
  expect((await power(machine())).power).toBe("running");
  expect(server.calls[0].authorization).toContain("/us-east-2/ec2/");
});

test("no region is refused at the start", async () => {
  await expect(startCloud(AWS, { AWS_REGION: undefined })).rejects.toThrow("set AWS_REGION");
});

test("one call tells which volumes are on no instance, unless there are too many", async () => {
  const { server, provider, machine, disk } = await startCloud(AWS);
  const [held, free] = [disk(machine()), disk(), disk()];
  const isUnattached = await provider.disks.unattached(2, PATIENT);
  expect([held.handle, free.handle, `aws://eu-west-1a/${free.handle}`].map(isUnattached)).toEqual([false, true, true]);
  expect(server.calls).toHaveLength(1);
  expect(await provider.disks.unattached(1, PATIENT)).toBeUndefined();
});
