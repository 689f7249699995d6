import { ComputeManagementClient } from "@azure/arm-compute";
import {
  bearerTokenAuthenticationPolicyName,
  createDefaultHttpClient,
  createPipelineRequest,
  type PipelinePolicy,
  type PipelineResponse,
  RestError,
} from "@azure/core-rest-pipeline";
import { type AccessToken, DefaultAzureCredential } from "@azure/identity";
import type { MaySend } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import type { AzureResource } from "../../core/evidence/clouds/azure-ids.ts";
import { type Fields, fields, integer, items, text } from "../../core/facts/fields.ts";
import { attempt } from "../../util/attempt.ts";
import { UsageError } from "../../util/usage-error.ts";
import { Caller, type ReadContext, type Send } from "../cloud/caller.ts";
import type { Deadline } from "../cloud/deadline.ts";
import {
  type DenialLog,
  denialLog,
  type Failure,
  failure,
  type Outcome,
  type ProviderEnv,
  unreachable,
} from "../cloud/outcome.ts";

const SERVICE = "Azure";
const ENDPOINT_VARIABLE = "AZURE_RESOURCE_MANAGER_ENDPOINT";
/** Resource Manager lets one principal read 25 a second, in bursts of 250. The disk driver may share that principal. */
const RATE = { burst: 100, perSecond: 10 };
const REQUEST_LIMIT_MS = 30_000;
const RENEW_BEFORE_MS = 120_000;
/** The activity log has a small quota of its own. */
const ACTIVITY_RATE = { burst: 10, perSecond: 0.5 };
const ACTIVITY_SPAN_MS = 7 * 86_400_000;
/** The SDK asks for the public cloud's newest versions, which reach the national clouds later. These show all that we read. */
const API_VERSIONS = { disks: "2023-10-02", machines: "2024-03-01" };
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
  const { statusCode, code: given, details, response } = fields(error);
  const status = integer(statusCode) ?? 0;
  const said = text(given) || text(fields(fields(details).error).code);
  const reason = /^\w+$/.test(said) ? said : undefined;
  if (status < 400) return unreachable(SERVICE, error);
  if (status === 429) {
    const seconds = Number((response as PipelineResponse | undefined)?.headers.get("retry-after"));
    return {
      ...failure(Code.ResourceExhausted, `${SERVICE} throttled ${permission}`),
      retryAfterMs: seconds > 0 ? seconds * 1_000 : undefined,
    };
  }
  if (status === 401)
    return failure(Code.Unauthenticated, `${SERVICE} did not accept the credentials; check them and their tenant`);
  if (status === 403)
    return failure(Code.PermissionDenied, `${SERVICE} refused a call; grant ${permission} to mooring's identity`);
  const code =
    status >= 500 ? Code.Unavailable : status === 404 && ABSENT.test(said) ? Code.NotFound : Code.FailedPrecondition;
  return failure(code, `${permission} got HTTP ${status}${reason ? ` (${reason})` : ""}`, reason);
}

function withPinnedVersion(link: string): string {
  const type = /\/microsoft\.compute\/(\w+)/i.exec(link)?.[1];
  if (type === undefined) return link;
  const version = type.toLowerCase() === "disks" ? API_VERSIONS.disks : API_VERSIONS.machines;
  return link.replace(/(?<=[?&]api(-|%2D)version=)[^&]*/, version);
}

/** What is read, and the permission that it takes. */
interface Target {
  readonly id: string;
  readonly permission: string;
  readonly caller?: Caller;
}

function computeTarget(type: string, id: string): Target {
  return { id, permission: `Microsoft.Compute/${type}/read` };
}

/** The calls that mooring makes. Only `powerOff` changes anything. */
export class AzureApi {
  readonly #endpoint = endpointFrom(process.env[ENDPOINT_VARIABLE]);
  readonly #credential: DefaultAzureCredential;
  readonly #clients = new Map<string, ComputeManagementClient>();
  readonly #caller: Caller;
  readonly #activityCaller: Caller;
  readonly #http = createDefaultHttpClient();
  readonly #env: ProviderEnv;
  readonly #logDenial: DenialLog;
  #token: AccessToken | undefined;

  constructor(env: ProviderEnv) {
    this.#env = env;
    this.#caller = new Caller(SERVICE, RATE, env);
    this.#activityCaller = new Caller(SERVICE, ACTIVITY_RATE, env);
    this.#logDenial = denialLog(env.log, "azure");
    try {
      this.#credential = new DefaultAzureCredential();
    } catch {
      throw new UsageError("Azure's library refuses its settings; check AZURE_TOKEN_CREDENTIALS and AZURE_TENANT_ID");
    }
  }

  machine({ id, subscription, group, scaleSet, name }: AzureResource, context: ReadContext): Promise<Lookup> {
    const { virtualMachines, virtualMachineScaleSetVMs } = this.#clientFor(subscription);
    const type = scaleSet === undefined ? "virtualMachines" : "virtualMachineScaleSets/virtualMachines";
    return this.#lookUp(computeTarget(type, id), context, (abortSignal) => {
      const options = { expand: "instanceView", abortSignal } as const;
      return scaleSet === undefined
        ? virtualMachines.get(group, name, options)
        : virtualMachineScaleSetVMs.get(group, scaleSet, name, options);
    });
  }

  disk({ id, subscription, group, name }: AzureResource, context: ReadContext): Promise<Lookup> {
    return this.#lookUp(computeTarget("disks", id), context, (abortSignal) =>
      this.#clientFor(subscription).disks.get(group, name, { abortSignal }),
    );
  }

  disksOfGroup(
    { collection, subscription, group }: AzureResource,
    context: ReadContext,
  ): Promise<Outcome<readonly unknown[]>> {
    return this.#read(computeTarget("disks", collection), context, async (abortSignal) => {
      const all: unknown[] = [];
      for await (const disk of this.#clientFor(subscription).disks.listByResourceGroup(group, { abortSignal })) {
        abortSignal.throwIfAborted();
        all.push(disk);
      }
      return all;
    });
  }

  /** The machine stays allocated, since deallocating would erase its temporary disk. OK means only accepted. */
  powerOff(
    { subscription, group, scaleSet, name }: AzureResource,
    deadline: Deadline,
    maySend: MaySend,
  ): Promise<Outcome<unknown>> {
    const { virtualMachines, virtualMachineScaleSetVMs } = this.#clientFor(subscription);
    const type = scaleSet === undefined ? "virtualMachines" : "virtualMachineScaleSets/virtualMachines";
    const send = this.#sender(`Microsoft.Compute/${type}/powerOff/action`, (abortSignal) => {
      const options = { skipShutdown: true, abortSignal };
      const operation =
        scaleSet === undefined
          ? virtualMachines.powerOff(group, name, options)
          : virtualMachineScaleSetVMs.powerOff(group, scaleSet, name, options);
      return operation.submitted();
    });
    return this.#caller.changeInTurn({ priority: "urgent", deadline }, maySend, send);
  }

  /** The resource group that has this resource. */
  group({ subscription, group }: AzureResource, context: ReadContext): Promise<Outcome<Fields>> {
    const id = `/subscriptions/${subscription}/resourcegroups/${encodeURIComponent(group)}`;
    const target = { id, permission: "Microsoft.Resources/subscriptions/resourceGroups/read" };
    return this.#read(target, context, (signal) => this.#get(subscription, `${id}?api-version=2021-04-01`, signal));
  }

  /** The resource's events of the last days. They show some minutes late. */
  activity({ id, subscription }: AzureResource, context: ReadContext): Promise<Outcome<readonly unknown[]>> {
    const nowMs = this.#env.clock.wallMs();
    const [from, to] = [nowMs - ACTIVITY_SPAN_MS, nowMs].map((atMs) => new Date(atMs).toISOString());
    const filter = encodeURIComponent(
      `eventTimestamp ge '${from}' and eventTimestamp le '${to}' and resourceUri eq '${id}'`,
    );
    const path = `/subscriptions/${subscription}/providers/Microsoft.Insights/eventtypes/management/values`;
    const target = { id: path, permission: "Microsoft.Insights/eventtypes/values/read", caller: this.#activityCaller };
    return this.#read(target, context, async (signal) => {
      const all: unknown[] = [];
      let link = `${path}?api-version=2015-04-01&$filter=${filter}&$select=operationName,status,eventTimestamp`;
      while (link !== "") {
        const page = await this.#get(subscription, link, signal);
        all.push(...items(page.value));
        link = text(page.nextLink);
      }
      return all;
    });
  }

  /** For the two reads that are not Compute's, which would each take an SDK of their own. It throws as the SDK does. */
  async #get(subscription: string, link: string, abortSignal: AbortSignal): Promise<Fields> {
    const url = new URL(link, this.#endpoint).href;
    const request = createPipelineRequest({
      url,
      abortSignal,
      allowInsecureConnection: this.#endpoint.protocol === "http:",
    });
    const response = await this.#clientFor(subscription).pipeline.sendRequest(this.#http, request);
    if (response.status !== 200) throw new RestError("refused", { statusCode: response.status, response });
    return fields(JSON.parse(response.bodyAsText ?? ""));
  }

  async #lookUp(target: Target, context: ReadContext, get: (signal: AbortSignal) => Promise<unknown>): Promise<Lookup> {
    const outcome = await this.#read(target, context, get);
    if (!outcome.ok) return outcome.code === Code.NotFound ? { ok: true, value: undefined } : outcome;
    return text(fields(outcome.value).id) === "" ? failure(Code.Unknown, `the reply was not ${SERVICE}'s`) : outcome;
  }

  #read<Value>(
    { id, permission, caller = this.#caller }: Target,
    context: ReadContext,
    call: (signal: AbortSignal) => Promise<Value>,
  ): Promise<Outcome<Value>> {
    return caller.read(context, this.#sender(permission, call), id);
  }

  #sender<Value>(permission: string, call: (signal: AbortSignal) => Promise<Value>): Send<Value> {
    return async (signal) => {
      const outcome: Outcome<Value> = (await this.#renewToken(signal))
        ? await call(signal).then(
            (value) => ({ ok: true, value }),
            (error) => failureOf(error, permission),
          )
        : NO_CREDENTIALS;
      if (!outcome.ok && outcome.code === Code.Unauthenticated) this.#token = undefined;
      this.#logDenial(outcome);
      return outcome;
    };
  }

  /** The token is fetched separately, so that its errors, which may quote a secret, can be dropped. */
  async #renewToken(abortSignal: AbortSignal): Promise<boolean> {
    if ((this.#token?.expiresOnTimestamp ?? 0) - RENEW_BEFORE_MS > this.#env.clock.wallMs()) return true;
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
      // The SDK's retries would bypass our rate limit, and could make a reading stale.
      retryOptions: { maxRetries: 0 },
      redirectOptions: { maxRetries: 0 },
    });
    const authorise: PipelinePolicy = {
      name: "mooring-token",
      sendRequest: (request, next) => {
        // The link to a further page comes from a reply, and the token goes to no other host.
        if (new URL(request.url).origin !== origin) throw new Error("a link leads away from the endpoint");
        request.url = withPinnedVersion(request.url);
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
