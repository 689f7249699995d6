// What mooring leaves behind that Kubernetes would never remove.

import type { ApiClient } from "../../adapters/kube/client.ts";
import { liftOwnTaint } from "../../adapters/kube/own-taint.ts";
import { identify, parseNode } from "../../adapters/kube/parse.ts";
import { isAbsent, isOk } from "../../adapters/kube/responses.ts";
import type { ApiTarget } from "../../adapters/kube/transport.ts";
import { hasTaintOfOurs } from "../../core/evidence/ceph-cool-down.ts";
import { taintLiftsAt } from "../../core/evidence/power.ts";
import { type Fields, fields, text } from "../../core/facts/fields.ts";
import { HOLD_LABEL } from "../../core/facts/hold.ts";
import { ANNOTATION, recordChanges } from "../../core/facts/records.ts";
import { UsageError } from "../../util/usage-error.ts";
import { listAll } from "./scope.ts";

/** `outlived` are those of `tainted` whose kubelet is back. */
export async function findLeftovers(client: ApiClient): Promise<Record<"tainted" | "outlived" | "reported", string[]>> {
  const found = { tainted: [] as string[], outlived: [] as string[], reported: [] as string[] };
  for await (const node of listAll(client, "nodes")) {
    const facts = parseNode(node);
    const nowMs = client.time.nowMs();
    if (hasTaintOfOurs(facts)) found.tainted.push(facts.key);
    if (taintLiftsAt({ node: facts }, false, nowMs) <= nowMs) found.outlived.push(facts.key);
    if (ANNOTATION.mounts in fields(fields(node.metadata).annotations)) found.reported.push(facts.key);
  }
  return found;
}

export async function removeTaint(client: ApiClient, name: string): Promise<void> {
  const refusal = await liftOwnTaint(client, name);
  if (refusal) throw new UsageError(`mooring's taint may still be on ${name}: ${refusal}`);
}

export function removeReport(client: ApiClient, name: string): Promise<void> {
  return patchMetadata(client, { resource: "nodes", name }, { annotations: { [ANNOTATION.mounts]: null } });
}

interface HoldMark {
  readonly resource: "volumeattachments" | "nodes";
  readonly name: string;
  readonly nodeName: string;
}

/** The VolumeAttachments come first, since a hold whose Node has lost its slot refuses everyone. */
export async function findHolds(client: ApiClient): Promise<readonly HoldMark[]> {
  const found: HoldMark[] = [];
  for (const resource of ["volumeattachments", "nodes"] as const) {
    for await (const object of listAll(client, resource)) {
      const labels = fields(fields(object.metadata).labels);
      const name = identify(object).key;
      if (Object.values(HOLD_LABEL).some((label) => label in labels))
        found.push({ resource, name, nodeName: text(fields(object.spec).nodeName) || name });
    }
  }
  return found;
}

export function removeHold(client: ApiClient, { resource, name }: HoldMark): Promise<void> {
  const labels = Object.fromEntries(Object.values(HOLD_LABEL).map((label) => [label, null]));
  const annotations = resource === "nodes" ? undefined : recordChanges({ machine: undefined });
  return patchMetadata(client, { resource, name }, { labels, annotations });
}

async function patchMetadata(client: ApiClient, target: ApiTarget, metadata: Fields): Promise<void> {
  const response = await client.sendAtOnce({ ...target, verb: "patch", body: { metadata } });
  if (!isOk(response) && !isAbsent(response)) throw new UsageError(client.describe("patch", target, response));
}
