// drain exits 0 only when the machine is safe to delete, and says what stays on it.
import { createServer } from "node:https";
import { json } from "node:stream/consumers";
import { expect } from "vitest";
import { test } from "../failover/fixture.ts";
import { Workloads } from "../lab/workloads.ts";
import { ending, run } from "./run.ts";

const drain = (lab, ...args) => run(lab, ["drain", ...args], { token: lab.plane.tokens.drain });
const only = (key, ...values) => ({
  nodeAffinity: { required: { nodeSelectorTerms: [{ matchExpressions: [{ key, operator: "In", values }] }] } },
});

test("a selector that matches no node drains nothing", async ({ lab, a: _a }) => {
  expect(await drain(lab, "-l", "pool=none")).toMatchObject(ending(1, /nothing was drained/));
});

test("claims whose only copy is on the machine fail a drain that has moved all else", async ({ lab }) => {
  const HOST = "kubernetes.io/hostname";
  const a = await lab.node("node-a", { labels: { [HOST]: "a", zone: "one", "lvm.example/node": "node-a" } });
  await lab.node("node-b", { labels: { [HOST]: "b", zone: "two" } });
  await lab.controller();
  const [local, hostPath] = [{ local: { path: "/mnt/a" } }, { hostPath: { path: "/mnt/b" } }];
  await lab.volume({ name: "local", source: local, spec: only(HOST, "a") });
  await lab.volume({ name: "path", source: hostPath, spec: only(HOST, "a") });
  await lab.api.create("csidrivers", { metadata: { name: "lvm.example" }, spec: { attachRequired: false } });
  await lab.volume({
    name: "lvm",
    driver: { name: "lvm.example", publishes: false },
    spec: only("lvm.example/node", "node-a"),
  });
  await lab.volume({ name: "elsewhere", source: local, spec: only(HOST, "b") });
  await lab.volume({ name: "anywhere", source: hostPath });
  await lab.volume({ name: "released", source: local, spec: only(HOST, "a") });
  await lab.api.patchStatus("persistentvolumes", "released", { phase: "Released" });
  const zonal = await lab.volume({ name: "zonal", spec: only("zone", "one") });
  await lab.run(a, zonal);

  const failure = ending(
    1,
    /error: .*only copy of default\/local, default\/lvm, default\/path .*--ignore-local-volumes/,
  );
  expect.soft(await drain(lab, a.name, "--force", "--dry-run")).toMatchObject(failure);
  expect.soft(await drain(lab, a.name, "--force")).toMatchObject(failure);
  expect(zonal.holders).toEqual([]);
  expect.soft(await drain(lab, a.name, "--wait-only")).toMatchObject(failure);
  const accepted = await drain(lab, "--ignore-local-volumes", a.name);
  expect([accepted.code, accepted.output.at(-1)]).toEqual([0, expect.stringContaining("default/path")]);
});

test("the last line names a DaemonSet's disk, and the pods that --wait-only leaves running", async ({ lab, a }) => {
  await lab.controller();
  await lab.running(await new Workloads(lab).daemon("logs", a, [await lab.volume({ claim: "buffer" })]));
  await lab.run(a, [], { name: "web" });
  expect.soft((await drain(lab, a.name, "--wait-only")).output.at(-1)).toMatch(/default\/buffer.*default\/web/);
  const { code, output } = await drain(lab, a.name, "--ignore-daemonsets", "--force");
  expect([code, ...output.slice(-2)]).toEqual([
    0,
    "node/node-a drained",
    expect.stringMatching(/node\/node-a.*default\/buffer.*default\/logs$/),
  ]);
});

test("a cloud that does not cover the node has confirmed nothing", async ({ lab, aws, a }) => {
  expect(await run(lab, ["drain", a.name, ...aws.flags], { env: aws.server.env })).toMatchObject(
    ending(1, /error: .*aws does not cover node-a/),
  );
});

test("a policy that refuses a write is named, and RBAC is not blamed", async ({ lab, a, onTestFinished }) => {
  const root = "/apis/admissionregistration.k8s.io/v1/validatingadmission";
  const metadata = { name: "frozen" };
  const resourceRules = [{ apiGroups: [""], apiVersions: ["v1"], operations: ["UPDATE"], resources: ["nodes"] }];
  const validations = [
    { expression: "!has(object.spec.unschedulable)", message: "change freeze", reason: "Forbidden" },
  ];
  const matchConstraints = { resourceRules, objectSelector: { matchLabels: { policy: metadata.name } } };
  await lab.api.patch("nodes", a.name, { metadata: { labels: { policy: metadata.name } } });
  await lab.api.send("POST", `${root}policies`, { metadata, spec: { matchConstraints, validations } });
  onTestFinished(() => lab.api.send("DELETE", `${root}policies/${metadata.name}`));
  await lab.api.send("POST", `${root}policybindings`, {
    metadata,
    spec: { policyName: metadata.name, validationActions: ["Deny"] },
  });
  onTestFinished(() => lab.api.send("DELETE", `${root}policybindings/${metadata.name}`));
  await lab.until("the policy holds", () =>
    lab.api.send("PATCH", `/api/v1/nodes/${a.name}?dryRun=All`, { spec: { unschedulable: true } }).then(
      () => false,
      () => true,
    ),
  );
  const { code, text } = await drain(lab, a.name);
  expect({ code, text }).toMatchObject(ending(1, new RegExp(`change freeze; .*policy ${metadata.name}`)));
  expect(text).not.toMatch(/grant|credentials/);
});

test("a webhook that refuses is named, and one that is down fails a rehearsal", async ({ lab, a, onTestFinished }) => {
  const pod = await lab.run(a, []);
  const webhook = createServer({ cert: lab.plane.ca, key: lab.plane.servingKey }, async (request, reply) => {
    const { apiVersion, kind, request: asked } = await json(request);
    const response = { uid: asked.uid, allowed: false, status: { code: 403, message: "backup running" } };
    reply.setHeader("content-type", "application/json").end(JSON.stringify({ apiVersion, kind, response }));
  });
  await new Promise((listening) => webhook.listen(0, "127.0.0.1", listening));
  const stop = () => void webhook.close().closeAllConnections();
  onTestFinished(stop);
  const root = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
  const hook = {
    name: "backups.example.com",
    clientConfig: { url: `https://127.0.0.1:${webhook.address().port}`, caBundle: btoa(lab.plane.ca) },
    rules: [{ apiGroups: [""], apiVersions: ["v1"], operations: ["CREATE"], resources: ["pods/eviction"] }],
    matchConditions: [{ name: "ours", expression: `object.deleteOptions.preconditions.uid == "${pod.metadata.uid}"` }],
    admissionReviewVersions: ["v1"],
    sideEffects: "None",
  };
  await lab.api.send("POST", root, { metadata: { name: "backups" }, webhooks: [hook] });
  onTestFinished(() => lab.api.send("DELETE", `${root}/backups`));
  const rehearse = () => drain(lab, a.name, "--force", "--dry-run=server");
  const { text } = await lab.until("the webhook refuses", async () => {
    const result = await rehearse();
    return result.code === 1 && result;
  });
  expect.soft(text).toMatch(/backup running; .*webhook backups.example.com/);
  expect.soft(text).not.toContain("grant");
  stop();
  expect(await rehearse()).toMatchObject(ending(1, /got no answer: .*backups.example.com/));
});
