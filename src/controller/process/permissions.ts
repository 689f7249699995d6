// What a guard or controller must be allowed in Kubernetes, and whether these credentials are.

import type { ApiClient, Call } from "../../adapters/kube/client.ts";
import { isOk } from "../../adapters/kube/responses.ts";
import { type ApiTarget, NODE_LEASE_NAMESPACE, RESOURCES } from "../../adapters/kube/transport.ts";
import type { Access } from "../../core/attachment/forecast.ts";
import { isDryRun } from "../../core/attachment/repairs.ts";
import type { Coverage } from "../../core/evidence/provider.ts";
import { fields } from "../../core/facts/fields.ts";
import type { Gap } from "../../core/findings/gaps.ts";
import type { RunOptions } from "./options.ts";

export const ATTACHER_RESOURCES = ["persistentvolumes", "volumeattachments", "csinodes"] as const;
export const CONTROLLER_RESOURCES = [
  ...ATTACHER_RESOURCES,
  "nodes",
  "pods",
  "persistentvolumeclaims",
  "csidrivers",
] as const;
export const NODE_LEASES: ApiTarget = { resource: "leases", namespace: NODE_LEASE_NAMESPACE };

interface Permission extends ApiTarget {
  readonly verb: string;
  /** What is lost without it: the process itself, any failover, one step of it, or something that none needs. */
  readonly neededFor: "start" | "failover" | "taint" | "delete" | "the-rest";
}

export function permissionsFor(options: RunOptions, coverage: Coverage | undefined): readonly Permission[] {
  const { mode, repairs, election, pauseConfigMap } = options;
  const all: Permission[] = [];
  const need = (neededFor: Permission["neededFor"], verbs: string, target: ApiTarget): void => {
    for (const verb of verbs.split(" ")) all.push({ ...target, verb, neededFor });
  };
  for (const resource of CONTROLLER_RESOURCES) need("start", "list watch", { resource });
  if (coverage) need(coverage.missesRestarts ? "failover" : "start", "list watch", NODE_LEASES);
  if (election) need("start", "get create update", { resource: "leases", namespace: election.namespace });
  if (pauseConfigMap) need("start", "list watch", { resource: "configmaps", ...pauseConfigMap });
  if (isDryRun(options)) return all;

  need("failover", "get", { resource: "nodes" });
  need(coverage ? "failover" : "the-rest", "get", NODE_LEASES);
  if (coverage && repairs.includes("failover")) {
    need("failover", "delete", { resource: "pods" });
    need("taint", "patch", { resource: "nodes" });
  }
  if (coverage?.entryOf) need("the-rest", "create patch delete", NODE_LEASES);
  need("the-rest", "create", { resource: "events" });
  const attaching = mode === "controller" ? "failover" : "the-rest";
  need(attaching, "get create patch", { resource: "volumeattachments" });
  need(attaching, "patch", { resource: "volumeattachments", subresource: "status" });
  need(mode === "controller" ? "failover" : "delete", "delete", { resource: "volumeattachments" });
  if (mode !== "controller") return all;

  need("failover", "patch", { resource: "nodes", subresource: "status" });
  need("failover", "get patch", { resource: "persistentvolumes" });
  need("failover", "get", { resource: "csinodes" });
  need("the-rest", "list watch", { resource: "events" });
  return all;
}

/** Those that a process which has started may still lack, and find out only when a machine dies. */
export function failoverPermissions(options: RunOptions, coverage: Coverage | undefined): readonly Permission[] {
  const all = coverage ? permissionsFor(options, coverage) : [];
  return all.filter(({ neededFor }) => neededFor !== "start" && neededFor !== "the-rest");
}

interface Review extends Access {
  /** How to grant each missing permission that a failover can do without. */
  readonly advice: readonly string[];
}

/** Anyone may ask the API server about their own permissions, and nothing is stored. */
export async function review(client: ApiClient, permissions: readonly Permission[]): Promise<Review> {
  const gaps: Gap[] = [];
  const refusedSteps: Access["refusedSteps"][number][] = [];
  const advice: string[] = [];
  const answers = await Promise.all(permissions.map((permission) => isAllowed(client, permission)));
  for (const [at, { verb, resource, subresource, namespace, neededFor }] of permissions.entries()) {
    const answer = answers[at];
    if (typeof answer === "string") gaps.push({ code: "no-answer", text: answer });
    if (answer !== false) continue;
    const what = [resource, subresource ?? []].flat().join("/");
    const text = `grant "${verb}" on "${what}"${namespace ? ` in ${namespace}` : ""} to mooring's account`;
    if (neededFor === "start" || neededFor === "failover") gaps.push({ code: "permission", text });
    else advice.push(text);
    if (neededFor === "taint" || neededFor === "delete") refusedSteps.push(neededFor);
  }
  return { gaps, refusedSteps, advice };
}

/** A string says why there is no answer. */
async function isAllowed(client: ApiClient, permission: Permission): Promise<boolean | string> {
  const { verb, resource, subresource, namespace, name } = permission;
  const group = RESOURCES[resource].apiVersion.replace(/\/?v1$/, "");
  const spec = { resourceAttributes: { verb, group, resource, subresource, namespace, name } };
  const body = { ...RESOURCES.selfsubjectaccessreviews, spec };
  const call: Call = { verb: "create", resource: "selfsubjectaccessreviews", body };
  const response = await client.send(call, "normal");
  if (!isOk(response)) return client.describe(call.verb, call, response);
  return fields(fields(response.body).status).allowed === true;
}
