import { hasTaintOfOurs } from "../../core/evidence/ceph-cool-down.ts";
import { fields } from "../../core/facts/fields.ts";
import { liftPatch } from "./bodies.ts";
import type { ApiClient, Call } from "./client.ts";
import { parseNode } from "./parse.ts";
import { isAbsent, isOk } from "./responses.ts";

const MAX_CONFLICTS = 5;

/** Leaves every other taint as it is, an operator's out-of-service taint too. Gives why it could not. */
export async function liftOwnTaint(client: ApiClient, name: string): Promise<string | undefined> {
  for (let conflicts = 0; ; conflicts += 1) {
    const read: Call = { verb: "get", resource: "nodes", name };
    const found = await client.sendAtOnce(read);
    if (isAbsent(found)) return undefined;
    if (!isOk(found)) return client.describe(read.verb, read, found);
    const node = parseNode(fields(found.body));
    if (!hasTaintOfOurs(node)) return undefined;
    const write: Call = { verb: "patch", resource: "nodes", name, body: liftPatch(node) };
    const response = await client.sendAtOnce(write);
    if (response.status === 409 && conflicts < MAX_CONFLICTS) continue;
    return isOk(response) ? undefined : client.describe(write.verb, write, response);
  }
}
