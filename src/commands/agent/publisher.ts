// Keeps the agent's report, the Node's `mooring/mounts` annotation, up to date.

import type { ApiClient } from "../../adapters/kube/client.ts";
import type { Mirror } from "../../adapters/kube/mirror.ts";
import { isOk } from "../../adapters/kube/responses.ts";
import { hasOtherBoot } from "../../core/evidence/mounts.ts";
import { type MountReport, writeMountReport } from "../../core/facts/mount-report.ts";
import type { NodeFacts } from "../../core/facts/objects.ts";
import { ANNOTATION } from "../../core/facts/records.ts";

type Facts = Omit<MountReport, "atMs" | "untilMs">;

/** As often as a kubelet writes its own status. */
const RENEW_MS = 300_000;
const OVERDUE_MS = 2 * RENEW_MS + 60_000;
/** All of an object's annotations share 256 KiB. */
const MOST_FINDINGS_BYTES = 48 * 1_024;

function contentOf({ bootId, kubelet, mounted, traces, idle, troubles }: Facts): string {
  return JSON.stringify([
    bootId,
    kubelet,
    mounted,
    traces,
    idle,
    troubles.map((one) => [one.code, one.volume, one.summary, one.evidence, one.remedy]),
  ]);
}

function withinSizeLimit(facts: Facts): Facts {
  let bytes = 0;
  const troubles = facts.troubles.filter((trouble) => {
    bytes += Buffer.byteLength(JSON.stringify(trouble));
    return bytes <= MOST_FINDINGS_BYTES;
  });
  return { ...facts, troubles };
}

/** Gives the reason if the Node does not have the report afterwards. After a conflict, the change wakes the agent again. */
export async function publish(
  client: ApiClient,
  nodes: Mirror<NodeFacts>,
  node: NodeFacts,
  all: Facts,
): Promise<string | undefined> {
  if (node.ignored) return undefined;
  const facts = withinSizeLimit(all);
  const nowMs = client.time.nowMs();
  // Others act on findings and idle disks, so a report with any expires unless the agent renews it.
  const needsRenewal = facts.troubles.length > 0 || facts.idle.length > 0;
  const { mounts } = node;
  if (mounts && contentOf(mounts) === contentOf(facts) && !(needsRenewal && nowMs >= mounts.atMs + RENEW_MS))
    return undefined;
  // Readers ignore a report whose boot ID is not the Node's.
  if (hasOtherBoot(node, facts.bootId))
    return `Node ${node.key} has the boot ID of another machine or an earlier boot; if this lasts, check --node-name`;
  const report = writeMountReport({ ...facts, atMs: nowMs, untilMs: needsRenewal ? nowMs + OVERDUE_MS : undefined });
  // With resourceVersion, a delayed write cannot overwrite a later report.
  const metadata = { resourceVersion: node.version, annotations: { [ANNOTATION.mounts]: report } };
  const target = { resource: "nodes", name: node.key } as const;
  const written = await client.send({ ...target, verb: "patch", body: { metadata } }, "urgent");
  if (written.status === 409) {
    const failure = await nodes.refresh(client, target);
    return failure && client.describe("get", target, failure);
  }
  if (!isOk(written)) return client.describe("patch", target, written);
  nodes.learn(written.body);
  return undefined;
}
