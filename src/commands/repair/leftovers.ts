// What mooring leaves on Nodes that Kubernetes would never remove.

import type { ApiClient, Call } from "../../adapters/kube/client.ts";
import { liftOwnTaint } from "../../adapters/kube/own-taint.ts";
import { identify, parseNode } from "../../adapters/kube/parse.ts";
import { isAbsent, isOk } from "../../adapters/kube/responses.ts";
import { fields } from "../../core/facts/fields.ts";
import { ANNOTATION } from "../../core/facts/records.ts";
import { UsageError } from "../../util/usage-error.ts";
import { listAll } from "./scope.ts";

export async function findLeftovers(client: ApiClient): Promise<Record<"tainted" | "reported", string[]>> {
  const found = { tainted: [] as string[], reported: [] as string[] };
  for await (const node of listAll(client, "nodes")) {
    if (parseNode(node, identify(node))?.ownTaint) found.tainted.push(identify(node).key);
    if (ANNOTATION.mounts in fields(fields(node.metadata).annotations)) found.reported.push(identify(node).key);
  }
  return found;
}

export async function removeTaint(client: ApiClient, name: string): Promise<void> {
  const refusal = await liftOwnTaint(client, name);
  if (refusal) throw new UsageError(`mooring's taint may still be on ${name}: ${refusal}`);
}

export async function removeReport(client: ApiClient, name: string): Promise<void> {
  const body = { metadata: { annotations: { [ANNOTATION.mounts]: null } } };
  const write: Call = { verb: "patch", resource: "nodes", name, body };
  const response = await client.sendAtOnce(write);
  if (!isOk(response) && !isAbsent(response)) throw new UsageError(client.describe(write.verb, write, response));
}
