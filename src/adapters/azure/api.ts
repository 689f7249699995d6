import { ComputeManagementClient } from "@azure/arm-compute";
import { bearerTokenAuthenticationPolicyName, type PipelinePolicy } from "@azure/core-rest-pipeline";
import { type AccessToken, DefaultAzureCredential } from "@azure/identity";
import { Code } from "../../core/attachment/calls.ts";
import type { AzureResource } from "../../core/evidence/clouds/azure-ids.ts";
import { fields, integer, text } from "../../core/facts/fields.ts";
import { attempt } from "../../util/attempt.ts";
import { UsageError } from "../../util/usage-error.ts";
import { Caller, type Errand } from "../cloud/caller.ts";
import {
  type DenialLog,
  denialLog,
  type Failure,
  failure,
  type Outcome,
  type Surroundings,
  unreachable,
} from "../cloud/outcome.ts";

const SERVICE = "Azure";
const ENDPOINT_VARIABLE = "AZURE_RESOURCE_MANAGER_ENDPOINT";
/** Resource Manager lets one principal read 25 a second, in bursts of 250. The disk driver may share that principal. */
const RATE = { burst: 100, perSecond: 10 };
const REQUEST_LIMIT_MS = 30_000;
const RENEW_BEFORE_MS = 120_000;
const ABSENT = /^(NotFound|ResourceNotFound|ParentResourceNotFound)$/;

const NO_CREDENTIALS = failure(
  Code.Unauthenticated,
  "Azure's library could not get an access token; give the pod a workload identity, or check the network and AZURE_CLIENT_ID",
);

/** Undefined when a complete answer did not have the resource. */
export type Lookup = Outcome<unknown>;

function endpointFrom(setting: string | undefined): URL {
  const standard = "https://management.azure.com";
  const url = attempt(() => new URL(setting || standard));
  const isPrivate = url?.protocol === "https:" || (url?.protocol === "http:" && url.hostname === "127.0.0.1");
  if (url && isPrivate && url.href === `${url.origin}/`) return url;
  throw new UsageError(`${ENDPOINT_VARIABLE} is not a plain https URL; unset it, or give one like ${standard}`);
}

/** Azure's own text is dropped, since it can quote the caller's identity and token. */
function failureOf(error: unknown, permission: string): Failure {
  const { statusCode, code: given, details } = fields(error);
  const status = integer(statusCode) ?? 0;
  const said = text(given) || text(fields(fields(details).error).code);
  const reason = /^\w+$/.test(said) ? said : undefined;
  if (status < 400) return unreachable(SERVICE, error);
  if (status === 429) return failure(Code.ResourceExhausted, `${SERVICE} throttled ${permission}`);
  if (status === 401)
    return failure(Code.Unauthenticated, `${SERVICE} did not accept the credentials; check them and their tenant`);
  if (status === 403)
    return failure(Code.PermissionDenied, `${SERVICE} refused a call; grant ${permission} to mooring's identity`);
  const code =
    status >= 500 ? Code.Unavailable : status === 404 && ABSENT.test(said) ? Code.NotFound : Code.FailedPrecondition;
  return failure(code, `${permission} got HTTP ${status}${reason ? ` (${reason})` : ""}`, reason);
}

/** The reads that mooring makes. It changes nothing in Azure. */
export class AzureApi {
  readonly #endpoint = endpointFrom(process.env[ENDPOINT_VARIABLE]);
  readonly #credential: DefaultAzureCredential;
  readonly #clients = new Map<string, ComputeManagementClient>();
  readonly #caller: Caller;
  readonly #surroundings: Surroundings;
  readonly #logDenial: DenialLog;
  #token: AccessToken | undefined;

  constructor(surroundings: Surroundings) {
    this.#surroundings = surroundings;
    this.#caller = new Caller(SERVICE, RATE, surroundings);
    this.#logDenial = denialLog(surroundings.log, "azure");
    try {
      this.#credential = new DefaultAzureCredential();
    } catch {
      throw new UsageError("Azure's library refuses its settings; check AZURE_TOKEN_CREDENTIALS and AZURE_TENANT_ID");
    }
  }

  machine({ subscription, group, scaleSet, name }: AzureResource, errand: Errand): Promise<Lookup> {
    const { virtualMachines, virtualMachineScaleSetVMs } = this.#clientFor(subscription);
    const type = scaleSet === undefined ? "virtualMachines" : "virtualMachineScaleSets/virtualMachines";
    return this.#lookUp(type, errand, (abortSignal) => {
      const options = { expand: "instanceView", abortSignal } as const;
      return scaleSet === undefined
        ? virtualMachines.get(group, name, options)
        : virtualMachineScaleSetVMs.get(group, scaleSet, name, options);
    });
  }

  disk({ subscription, group, name }: AzureResource, errand: Errand): Promise<Lookup> {
    return this.#lookUp("disks", errand, (abortSignal) =>
      this.#clientFor(subscription).disks.get(group, name, { abortSignal }),
    );
  }

  disksOfGroup({ subscription, group }: AzureResource, errand: Errand): Promise<Outcome<readonly unknown[]>> {
    return this.#read("disks", errand, async (abortSignal) => {
      const all: unknown[] = [];
      for await (const disk of this.#clientFor(subscription).disks.listByResourceGroup(group, { abortSignal })) {
        abortSignal.throwIfAborted();
        all.push(disk);
      }
      return all;
    });
  }

  async #lookUp(type: string, errand: Errand, get: (signal: AbortSignal) => Promise<unknown>): Promise<Lookup> {
    const outcome = await this.#read(type, errand, get);
    if (!outcome.ok) return outcome.code === Code.NotFound ? { ok: true, value: undefined } : outcome;
    return text(fields(outcome.value).id) === "" ? failure(Code.Unknown, `the reply was not ${SERVICE}'s`) : outcome;
  }

  #read<Value>(type: string, errand: Errand, call: (signal: AbortSignal) => Promise<Value>): Promise<Outcome<Value>> {
    return this.#caller.read(errand, async (signal) => {
      const outcome: Outcome<Value> = (await this.#renewToken(signal))
        ? await call(signal).then(
            (value) => ({ ok: true, value }),
            (error) => failureOf(error, `Microsoft.Compute/${type}/read`),
          )
        : NO_CREDENTIALS;
      if (!outcome.ok && outcome.code === Code.Unauthenticated) this.#token = undefined;
      this.#logDenial(outcome);
      return outcome;
    });
  }

  /** Asked for apart, because an error from a credential source may quote what that source holds. */
  async #renewToken(abortSignal: AbortSignal): Promise<boolean> {
    if ((this.#token?.expiresOnTimestamp ?? 0) - RENEW_BEFORE_MS > this.#surroundings.clock.wallMs()) return true;
    this.#token = await this.#credential
      .getToken(`${this.#endpoint.origin}/.default`, { abortSignal })
      .catch(() => undefined);
    return this.#token !== undefined;
  }

  #clientFor(subscription: string): ComputeManagementClient {
    const known = this.#clients.get(subscription);
    if (known) return known;
    const { origin, protocol } = this.#endpoint;
    const client = new ComputeManagementClient(this.#credential, subscription, {
      endpoint: origin,
      allowInsecureConnection: protocol === "http:",
      // Its own retries would pass the rate limit by, and could make a reading old.
      retryOptions: { maxRetries: 0 },
      redirectOptions: { maxRetries: 0 },
    });
    const authorise: PipelinePolicy = {
      name: "mooring-token",
      sendRequest: (request, next) => {
        // The link to a further page comes from a reply, and the token goes to no other host.
        if (new URL(request.url).origin !== origin) throw new Error("a link leads away from the endpoint");
        request.timeout = REQUEST_LIMIT_MS;
        request.headers.set("authorization", `Bearer ${this.#token?.token}`);
        return next(request);
      },
    };
    client.pipeline.removePolicy({ name: bearerTokenAuthenticationPolicyName });
    client.pipeline.addPolicy(authorise);
    this.#clients.set(subscription, client);
    return client;
  }
}
