// What `check` asks of the API server. Nothing here is stored: each request is a read or a dry run.

import { taintPatch } from "../../../adapters/kube/bodies.ts";
import type { ApiClient, Call } from "../../../adapters/kube/client.ts";
import { isRefusedByHold, probeCall } from "../../../adapters/kube/hold-probe.ts";
import { listPages } from "../../../adapters/kube/list-pages.ts";
import { mirrorInto } from "../../../adapters/kube/mirrors.ts";
import { isAbsent, isDenied, isOk } from "../../../adapters/kube/responses.ts";
import { type ApiResponse, type ApiTarget, NODE_LEASE_NAMESPACE } from "../../../adapters/kube/transport.ts";
import { droppedParts } from "../../../adapters/kube/write-check.ts";
import { leaseNameOf } from "../../../controller/process/leadership.ts";
import type { RunOptions } from "../../../controller/process/options.ts";
import { HOW_TO_SWITCH_OFF, pauseLeftMs, STOCK_EVENTS } from "../../../controller/process/other-controller-watch.ts";
import { CONTROLLER_RESOURCES } from "../../../controller/process/permissions.ts";
import { Cluster } from "../../../core/facts/cluster.ts";
import { type Fields, fields, integer, items, text, timeMs } from "../../../core/facts/fields.ts";
import type { NodeFacts } from "../../../core/facts/objects.ts";
import { powerOffChanges } from "../../../core/facts/power-off-record.ts";
import { type Gap, PAUSED } from "../../../core/findings/gaps.ts";
import { sha256 } from "../../../util/sha256.ts";
import { UsageError } from "../../../util/usage-error.ts";

const TRIES = 3;
const PAGE_TIMEOUT_MS = 60_000;

function ask(client: ApiClient, call: Call): Promise<ApiResponse> {
  return client.sendWithRetries(call, "normal", TRIES);
}

/** The facts as a guard or controller would have them. Throws UsageError if a list cannot be had. */
export async function readCluster(client: ApiClient, options: RunOptions, withLeases: boolean): Promise<Cluster> {
  const cluster = new Cluster(sha256);
  const ignore = (): void => undefined;
  const hooks = { nowMs: () => client.time.nowMs(), changed: ignore, heard: ignore, nodeChanged: ignore };
  const mirrors = mirrorInto(cluster, {
    ...hooks,
    selectsNode: options.selectsNode,
    keepsTopology: options.powerOffAfterMs !== undefined,
  });
  const leases = withLeases ? (["leases"] as const) : [];
  // The first page has the usual timeout, so that a server which swallows packets is soon reported.
  let timeoutMs: number | undefined;
  for (const resource of [...CONTROLLER_RESOURCES, ...leases]) {
    const target: ApiTarget = { resource, namespace: resource === "leases" ? NODE_LEASE_NAMESPACE : undefined };
    for await (const page of listPages(target, (call) => ask(client, { ...call, timeoutMs }))) {
      if (!page.ok) throw new UsageError(client.describe("list", target, page.response));
      for (const object of page.items) mirrors[resource].listed(object);
      timeoutMs = PAGE_TIMEOUT_MS;
    }
  }
  cluster.takeTouched();
  return cluster;
}

/** Whether the process that these flags describe is at work, as far as they say where to look. */
export async function gapsInService(client: ApiClient, options: RunOptions): Promise<readonly Gap[]> {
  const { election, pauseConfigMap, mode } = options;
  const gaps: Gap[] = [];
  const read = async (call: Call): Promise<ApiResponse | undefined> => {
    const response = await ask(client, call);
    if (isOk(response) || isAbsent(response)) return response;
    gaps.push({ code: "no-answer", text: client.describe(call.verb, call, response) });
    return undefined;
  };
  if (pauseConfigMap) {
    const query = { fieldSelector: `metadata.name=${pauseConfigMap.name}` };
    const found = await read({ verb: "list", resource: "configmaps", namespace: pauseConfigMap.namespace, query });
    if (items(fields(found?.body).items).length > 0) gaps.push(PAUSED);
  }
  if (election) {
    const [namespace, name] = [election.namespace, leaseNameOf(options)];
    const lease = await read({ verb: "get", resource: "leases", namespace, name });
    const { holderIdentity, acquireTime, renewTime, leaseDurationSeconds } = fields(fields(lease?.body).spec);
    const endsMs = (timeMs(renewTime) ?? 0) + (integer(leaseDurationSeconds) ?? 0) * 1_000;
    if (lease && (text(holderIdentity) === "" || endsMs < client.time.nowMs()))
      gaps.push({
        code: "no-leader",
        text: `no ${mode} holds the Lease ${namespace}/${name}; start one, or read its log`,
      });
    else if (lease && mode === "controller") gaps.push(...(await pauseForStock(client, timeMs(acquireTime) ?? 0)));
  }
  return gaps;
}

/** A controller heeds only the Events that come while it leads, and none if it may not list them. */
async function pauseForStock(client: ApiClient, leadsSinceMs: number): Promise<readonly Gap[]> {
  const call: Call = { verb: "list", resource: "events", query: STOCK_EVENTS };
  const response = await ask(client, call);
  if (!isOk(response))
    return isDenied(response) ? [] : [{ code: "no-answer", text: client.describe(call.verb, call, response) }];
  const nowMs = client.time.nowMs();
  const pauses = (event: unknown): boolean => pauseLeftMs(fields(event), nowMs, leadsSinceMs) > 0;
  const text = `Kubernetes' own controller is at work, so mooring is paused. ${HOW_TO_SWITCH_OFF}`;
  return items(fields(response.body).items).some(pauses) ? [{ code: "paused", text }] : [];
}

/** Why the API server would not store our taint on the Node, by a dry run. */
export function refusalOfTaint(client: ApiClient, node: NodeFacts): Promise<string | undefined> {
  return refusalOfPatch(client, node, { spec: taintPatch(node, client.time.nowMs()).spec });
}

/** The same for the record of a stop. */
export function refusalOfStopRecord(client: ApiClient, node: NodeFacts): Promise<string | undefined> {
  const annotations = powerOffChanges({ atMs: client.time.nowMs(), renewTime: "", isAccepted: false });
  return refusalOfPatch(client, node, { metadata: { annotations } });
}

/** `body` has no resourceVersion, so that a Node which has changed since the list still reaches admission. */
async function refusalOfPatch(client: ApiClient, node: NodeFacts, body: Fields): Promise<string | undefined> {
  const call: Call = { verb: "patch", resource: "nodes", name: node.key, query: { dryRun: "All" }, body };
  const response = await ask(client, call);
  if (isAbsent(response)) return undefined;
  if (!isOk(response)) return client.describe(call.verb, call, response);
  return droppedParts(body, fields(response.body)).length > 0 ? "a mutating webhook or policy drops it" : undefined;
}

/** Why a hold would stop nothing, by the dry runs that a guard makes. */
export async function troubleWithHolds(client: ApiClient): Promise<string | undefined> {
  for (const of of ["detach", "attach"] as const) {
    const call = probeCall({ of });
    const response = await ask(client, call);
    if (isOk(response)) return "no admission policy enforces holds; install the chart's ValidatingAdmissionPolicies";
    if (!isRefusedByHold(response)) return client.describe(call.verb, call, response);
  }
  return undefined;
}
