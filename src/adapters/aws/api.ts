import type { Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import { setImmediate } from "node:timers/promises";
import {
  type _InstanceType,
  AttachVolumeCommand,
  DescribeInstancesCommand,
  DescribeInstanceTypesCommand,
  DescribeVolumesCommand,
  DetachVolumeCommand,
  EC2Client,
  type Instance,
  type InstanceTypeInfo,
  StopInstancesCommand,
  type Volume,
} from "@aws-sdk/client-ec2";
import type { CloudChange, MaySend } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import { UsageError } from "../../util/usage-error.ts";
import { Caller, type ReadContext, type Send } from "../cloud/caller.ts";
import type { Deadline } from "../cloud/deadline.ts";
import type { VolumeTask } from "../cloud/native.ts";
import { type DenialLog, DONE, denialLog, failure, type Outcome, type ProviderEnv } from "../cloud/outcome.ts";
import { type Action, failureOf, NO_CREDENTIALS } from "./errors.ts";
import type { EbsTarget } from "./port.ts";
import { ProxyAgent } from "./proxy-agent.ts";

/** EC2's refill rates with half its bursts: the account's buckets also serve the CSI driver. */
const DESCRIBE_RATE = { burst: 50, perSecond: 20 };
const DESCRIBE_BY_ID_RATE = { burst: 25, perSecond: 10 };
/** Attaches and detaches may share one bucket. */
const CHANGE_RATE = { burst: 25, perSecond: 5 };
/** The most values that a call's filters may have. */
export const MAX_IDS = 200;
const PAGE_SIZE = 500;

/** Never empty: with no ID, EC2 describes the whole region. */
type Ids = readonly [string, ...string[]];

interface Page<Item> {
  /** Undefined when the reply is not a list at all, as when a proxy answers in EC2's place. */
  readonly items: readonly Item[] | undefined;
  readonly next: string | undefined;
}

/** The calls that mooring makes, each within its rate limit. */
export class Ec2Api {
  readonly #client: EC2Client;
  readonly #callers: Readonly<Record<"instances" | "instancesById" | "volumes" | "change", Caller>>;
  readonly #logDenial: DenialLog;
  #lastTurn: Promise<void> = Promise.resolve();

  constructor(env: ProviderEnv) {
    const { log } = env;
    // The SDK is pinned, so its notice about later releases would only break the log's JSON.
    process.env.AWS_SDK_JS_NODE_VERSION_SUPPORT_WARNING_DISABLED ??= "true";
    const ignore = (): void => {};
    this.#logDenial = denialLog(log, "aws");
    this.#client = new EC2Client({
      // The SDK's retries would bypass our rate limits, and could repeat a detach that is no longer safe.
      maxAttempts: 1,
      requestHandler: { httpsAgent: new ProxyAgent() },
      streamCollector: (body: Readable) => this.#collectInTurn(body),
      logger: { debug: ignore, info: ignore, error: ignore, warn: (...words) => log.debug({}, String(words[0])) },
    });
    this.#callers = {
      instances: new Caller("EC2", DESCRIBE_RATE, env),
      instancesById: new Caller("EC2", DESCRIBE_BY_ID_RATE, env),
      volumes: new Caller("EC2", DESCRIBE_RATE, env),
      change: new Caller("EC2", CHANGE_RATE, env),
    };
  }

  region(): Promise<string> {
    return this.#client.config.region().catch(() => {
      throw new UsageError("--cloud aws has no valid region; set AWS_REGION, as in AWS_REGION=eu-west-1");
    });
  }

  /** Asks by filter, which omits a missing volume. With a list of IDs, one missing volume would fail the call. */
  volumes(ids: Ids, context: ReadContext): Promise<Outcome<readonly Volume[]>> {
    return this.#list(this.#callers.volumes, "DescribeVolumes", context, async (NextToken, abortSignal) => {
      const command = new DescribeVolumesCommand({ ...filterOn("volume-id", ids), NextToken });
      const reply = await this.#client.send(command, { abortSignal });
      return { items: reply.Volumes, next: reply.NextToken };
    });
  }

  /** The IDs of the region's volumes that are on no instance. It fails rather than page through more than `most`. */
  availableVolumes(most: number, context: ReadContext): Promise<Outcome<readonly string[]>> {
    let seen = 0;
    return this.#list(this.#callers.volumes, "DescribeVolumes", context, async (NextToken, abortSignal) => {
      const command = new DescribeVolumesCommand({ ...filterOn("status", ["available"]), NextToken });
      const reply = await this.#client.send(command, { abortSignal });
      const ids = reply.Volumes?.flatMap(({ VolumeId }) => VolumeId ?? []);
      seen += ids?.length ?? 0;
      return { items: seen > most ? undefined : ids, next: reply.NextToken };
    });
  }

  instances(ids: Ids, by: "filter" | "id", context: ReadContext): Promise<Outcome<readonly Instance[]>> {
    const caller = by === "id" ? this.#callers.instancesById : this.#callers.instances;
    const selection =
      by === "id" ? { InstanceIds: [...ids], IncludeManagedResources: true } : filterOn("instance-id", ids);
    return this.#list(caller, "DescribeInstances", context, async (NextToken, abortSignal) => {
      const reply = await this.#client.send(new DescribeInstancesCommand({ ...selection, NextToken }), { abortSignal });
      return { items: reply.Reservations?.flatMap(({ Instances }) => Instances ?? []), next: reply.NextToken };
    });
  }

  detach({ volumeId, instanceId, device }: EbsTarget, deadline: Deadline, maySend: MaySend): Promise<Outcome<unknown>> {
    const command = new DetachVolumeCommand({
      VolumeId: volumeId,
      InstanceId: instanceId,
      Device: device || undefined,
    });
    const send = this.#sender("DetachVolume", (abortSignal) => this.#client.send(command, { abortSignal }));
    return this.#callers.change.change(deadline, maySend, send);
  }

  /** An attach gives way to detaches, which are few and which a failover waits on. */
  attachInTurn(
    { volumeId, instanceId, device }: EbsTarget,
    { deadline, maySend }: VolumeTask,
  ): Promise<Outcome<unknown>> {
    const command = new AttachVolumeCommand({ VolumeId: volumeId, InstanceId: instanceId, Device: device });
    const send = this.#sender("AttachVolume", (abortSignal) => this.#client.send(command, { abortSignal }));
    return this.#callers.change.changeInTurn({ priority: "bulk", deadline }, maySend, send);
  }

  detachInTurn({ volumeId, instanceId }: EbsTarget, { deadline, maySend }: VolumeTask): Promise<Outcome<unknown>> {
    const command = new DetachVolumeCommand({ VolumeId: volumeId, InstanceId: instanceId });
    const send = this.#sender("DetachVolume", (abortSignal) => this.#client.send(command, { abortSignal }));
    return this.#callers.change.changeInTurn({ priority: "urgent", deadline }, maySend, send);
  }

  instanceType(type: _InstanceType, context: ReadContext): Promise<Outcome<readonly InstanceTypeInfo[]>> {
    return this.#list(this.#callers.instancesById, "DescribeInstanceTypes", context, async (_token, abortSignal) => {
      const reply = await this.#client.send(new DescribeInstanceTypesCommand({ InstanceTypes: [type] }), {
        abortSignal,
      });
      return { items: reply.InstanceTypes, next: undefined };
    });
  }

  /** A hung guest does not shut down, and EC2 would wait minutes for it. */
  stop(id: string, deadline: Deadline, maySend: MaySend): Promise<Outcome<unknown>> {
    const command = new StopInstancesCommand({ InstanceIds: [id], Force: true, SkipOsShutdown: true });
    const send = this.#sender("StopInstances", (abortSignal) => this.#client.send(command, { abortSignal }));
    return this.#callers.change.changeInTurn({ priority: "urgent", deadline }, maySend, send);
  }

  /** EC2 checks the caller's permissions, does nothing, and says "allowed" with an error. */
  async dryRun(
    change: CloudChange,
    InstanceId: string,
    VolumeId: string,
    deadline: Deadline,
  ): Promise<Outcome<unknown>> {
    const input = { InstanceId, VolumeId, DryRun: true };
    const client = this.#client;
    const sends: Record<CloudChange, Send<unknown>> = {
      attach: this.#sender("AttachVolume", (abortSignal) =>
        client.send(new AttachVolumeCommand({ ...input, Device: "/dev/xvdaa" }), { abortSignal }),
      ),
      detach: this.#sender("DetachVolume", (abortSignal) =>
        client.send(new DetachVolumeCommand(input), { abortSignal }),
      ),
      stop: this.#sender("StopInstances", (abortSignal) =>
        client.send(new StopInstancesCommand({ InstanceIds: [InstanceId], DryRun: true }), { abortSignal }),
      ),
    };
    const outcome = await this.#callers.change.read({ priority: "bulk", deadline }, sends[change]);
    return !outcome.ok && outcome.reason === "DryRunOperation" ? DONE : outcome;
  }

  close(): void {
    this.#client.destroy();
  }

  /** The SDK takes tens of milliseconds to parse a full page. Pages that arrive together get an event loop turn each. */
  async #collectInTurn(body: Readable): Promise<Uint8Array> {
    const bytes = await buffer(body);
    this.#lastTurn = this.#lastTurn.then(() => setImmediate());
    await this.#lastTurn;
    return bytes;
  }

  async #list<Item>(
    caller: Caller,
    action: Action,
    context: ReadContext,
    getPage: (token: string | undefined, signal: AbortSignal) => Promise<Page<Item>>,
    mayRestart = true,
  ): Promise<Outcome<readonly Item[]>> {
    const all: Item[] = [];
    let token: string | undefined;
    do {
      const page = await caller.read(
        context,
        this.#sender(action, (signal) => getPage(token, signal)),
      );
      if (!page.ok) {
        const restarts = mayRestart && page.reason === "InvalidPaginationToken";
        return restarts ? this.#list(caller, action, context, getPage, false) : page;
      }
      if (page.value.items === undefined) return failure(Code.Unknown, `the reply to ${action} was not EC2's`);
      all.push(...page.value.items);
      token = page.value.next;
    } while (token);
    return { ok: true, value: all };
  }

  #sender<Value>(action: Action, call: (signal: AbortSignal) => Promise<Value>): Send<Value> {
    return async (signal) => {
      // Credentials are fetched separately, so that their errors, which may quote a secret, can be dropped.
      const identity = await this.#client.config.credentials().catch(() => undefined);
      const { accessKeyId = "", secretAccessKey = "", sessionToken = "" } = identity ?? {};
      const outcome: Outcome<Value> = identity
        ? await call(signal).then(
            (value) => ({ ok: true, value }),
            (error) => failureOf(action, error, { accessKeyId, secretAccessKey, sessionToken }),
          )
        : NO_CREDENTIALS;
      this.#logDenial(outcome);
      return outcome;
    };
  }
}

/** Managed resources are asked for too, since a hidden one would look deleted. */
function filterOn(Name: string, ids: Ids): object {
  return { Filters: [{ Name, Values: [...ids] }], MaxResults: PAGE_SIZE, IncludeManagedResources: true };
}

export function areIds(ids: readonly string[]): ids is Ids {
  return ids.length > 0;
}
