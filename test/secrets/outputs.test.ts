// Credentials in outside text, through the built command.
import { status } from "@grpc/grpc-js";
import yaml from "js-yaml";
import { expect } from "vitest";
import { mooring } from "../dumps/mooring.ts";
import { test } from "../lab/fixture.ts";
import { Mooring } from "../lab/mooring.ts";
import { sample } from "../support/dumps/rig.ts";
import { folderWith, kubeconfigText, startServer } from "../support/http/rig.ts";
import { CREDENTIAL, DIAGNOSIS, LEAKY } from "./leaky.ts";

const named = (items, name) => items.find(({ metadata }) => metadata.name === name);
const attachmentOf = (items, pv) => items.find(({ spec }) => spec?.source?.persistentVolumeName === pv);

/** Each puts the text into the sample, where it bears on the pod search-0. */
const PLACES = {
  "an attach error"(items) {
    attachmentOf(items, "pv-search").status = { attached: false, attachError: { message: LEAKY } };
  },
  "a detach error"(items) {
    const attachment = attachmentOf(items, "pv-search");
    attachment.metadata.deletionTimestamp = "2026-12-25T05:33:00Z";
    attachment.status.detachError = { message: LEAKY };
  },
  "an Event"(items) {
    items.at(-1).message = LEAKY;
  },
  "the scheduler's message"(items) {
    const pod = named(items, "search-0");
    pod.spec.nodeName = undefined;
    const message = `0/2 nodes are available: 2 node(s) had volume node affinity conflict. ${LEAKY}`;
    pod.status = { phase: "Pending", conditions: [{ type: "PodScheduled", status: "False", message }] };
  },
  "an agent's report"(items) {
    const volume = "kubernetes.io/csi/ebs.csi.aws.com^vol-cace491b69555e8d0";
    const findings = [{ code: "dead-mount", volume, summary: LEAKY, evidence: [LEAKY], remedy: LEAKY }];
    const report = { version: 1, at: "2026-12-25T05:37:00Z", mounted: [volume], findings };
    named(items, "worker-1").metadata.annotations["mooring/mounts"] = JSON.stringify(report);
  },
};

test.for(Object.keys(PLACES))("no command prints the credentials in %s", (place) => {
  const list = yaml.load(sample("cluster-dump.yaml"));
  PLACES[place](list.items);
  const outputs = [["doctor"], ["doctor", "-ojson"], ["doctor", "-ohtml"], ["explain", "pod", "search-0"], ["dump"]]
    .map((args) => mooring([...args, "-f", "-"], JSON.stringify(list)))
    .map(({ stdout, stderr }) => stdout + stderr);
  for (const output of outputs) expect(output).not.toContain(CREDENTIAL);
  expect(outputs.at(-1).replaceAll("\\", "")).toContain(DIAGNOSIS);
});

test.for([
  ["a Status", JSON.stringify({ kind: "Status", message: LEAKY })],
  ["a proxy's page", LEAKY],
])("nor those in %s that refuses a request", async ([, body], { lab }) => {
  const { url } = await startServer((_, response) => response.writeHead(400).end(body));
  const config = kubeconfigText({ server: url, "insecure-skip-tls-verify": true }, { token: "t" });
  const doctor = lab.own(new Mooring(["doctor", `--kubeconfig=${folderWith({ config })}/config`]));
  await doctor.exited;
  expect(doctor.lines.join("\n")).toContain(DIAGNOSIS);
  expect(doctor.lines.join("\n")).not.toContain(CREDENTIAL);
});

test("a driver's error is recorded once, even when cut inside a credential, and leaks nowhere", async ({
  lab,
  driver,
  a,
}) => {
  const proxy = await lab.proxy();
  const controller = await lab.controller({
    via: proxy,
    http: true,
    args: ["--retry-interval-start=50ms", "--retry-interval-max=100ms"],
  });
  const volume = await lab.volume();
  // The limit of 1,024 bytes falls in the middle of the last "[hidden]".
  const start = `rpc error: code = Internal desc = ${LEAKY.replace(/(admin:)?hunter2./g, "[hidden]")}`;
  const padding = ".".repeat(1_024 - `${start}  token=[hid`.length);
  const fault = driver.faults.fail("publish", volume, status.INTERNAL, `${LEAKY} ${padding} token=hunter2h`);
  const pod = await lab.pod(a, volume);
  const { message } = await lab.recordedError("attachError", volume, a);
  expect(message).toBe(`${start} ${padding} token=[hid`);
  await lab.event(pod, "FailedAttachVolume");
  await lab.until("it is retried", () => fault.hits > 3);

  const records = proxy.requests({ resource: "volumeattachments/status" });
  expect(records.filter((request) => request.status === 200)).toHaveLength(1);
  const said = [...proxy.requests({}).map(({ body }) => body), ...controller.lines];
  expect([...said, (await controller.http("/metrics")).body].join("\n")).not.toContain(CREDENTIAL);
});

test("the guard neither logs nor posts the credentials that another attacher recorded", async ({ lab, a }) => {
  const volume = await lab.volume();
  await lab.pod(a, volume);
  await lab.leaveAttached(volume, a, "called");
  const attachError = { message: LEAKY, time: "2026-01-01T00:00:00Z" };
  await lab.api.patchStatus("volumeattachments", volume.disk.attachmentName(a.name), { attached: false, attachError });
  const proxy = await lab.proxy();
  const guard = await lab.guard({ via: proxy });
  expect(JSON.stringify(await guard.finding("stuck-attach", volume))).toContain("/dev/xvdba");
  expect([...proxy.requests({}).map(({ body }) => body), ...guard.lines].join("\n")).not.toContain(CREDENTIAL);
});
