import { randomUUID } from "node:crypto";
import { Code } from "../../core/attachment/calls.ts";
import { deviceNameFor, type GceResource, parseResource, resourcePath } from "../../core/evidence/clouds/gce.ts";
import { type Fields, text } from "../../core/facts/fields.ts";
import { remember } from "../../util/collections.ts";
import { sha256 } from "../../util/sha256.ts";
import type { Deadline } from "../cloud/deadline.ts";
import type { VolumeTask } from "../cloud/native.ts";
import { type Failure, failure, type Outcome } from "../cloud/outcome.ts";
import { Poller } from "../cloud/poller.ts";
import { Semaphore } from "../cloud/semaphore.ts";
import type { ComputeApi, Request } from "./api.ts";
import { operationFailure } from "./errors.ts";
import { OPERATION_KIND, readOperations } from "./operation-reader.ts";

export interface Change {
  readonly verb: "attachDisk" | "detachDisk";
  readonly instance: GceResource;
  /** The numeric ID, which alone tells a recreated instance from its namesake. */
  readonly instanceId: string;
  readonly diskPath: string;
  readonly deviceName: string;
  readonly body?: Fields;
}

export interface Sender extends Pick<VolumeTask, "deadline" | "intent" | "maySend"> {
  /** A detach beside the CSI driver waits in no queue: it is sent soon or not at all. */
  readonly isBesideDriver?: boolean;
}

/** `unproven`: the operation ended before this request, or could not be followed. Only a read shows what holds now. */
export type Success = Outcome<"done" | "unproven">;

interface Running {
  readonly verb: Change["verb"];
  readonly ending: Promise<Success>;
}

const FOLLOW_LIMIT_MS = 30 * 60_000;
/** An instance queues 32. The rest is left to others. */
const OPERATIONS_PER_INSTANCE = 28;
const MAX_REPLAYS = 20;
const UNPROVEN: Success = { ok: true, value: "unproven" };

function stillRunning({ verb }: Pick<Change, "verb">): Failure {
  return failure(Code.DeadlineExceeded, `timed out waiting for ${verb}, which is still running`);
}

/**
 * A repeated attach may have landed after an ended detach, and a read may not show that yet. Ours give a disk its own
 * device name. Any other name may be another disk's by now.
 */
function mayBeUndone({ verb, diskPath, deviceName }: Change, { isBesideDriver }: Sender): boolean {
  const disk = parseResource(diskPath, "disks");
  return verb === "detachDisk" && !isBesideDriver && disk !== undefined && deviceName === deviceNameFor(disk);
}

function uuidOf(seed: string): string {
  return sha256(seed).replace(/^(.{8})(.{4}).(.{3}).(.{3})(.{12}).*/, "$1-$2-4$3-8$4-$5");
}

/**
 * Runs at most one operation for each disk and instance. A second detach would wait in the instance's queue, and could
 * take the disk away after it had been attached again. Each requestId is derived from the attachment and the number of
 * its operations that have ended. A new leader counts from zero: Compute Engine answers each repeated ID with the
 * ended operation, until it reaches the one still running.
 */
export class Operations {
  readonly #api: ComputeApi;
  readonly #lifetime: Deadline;
  readonly #poller: Poller<Outcome<Fields>>;
  readonly #ownIntent = randomUUID();
  readonly #ended = new Map<string, number>();
  /** By disk, then by instance. They are followed to their end, whether or not anyone still waits. */
  readonly #running = new Map<string, Map<string, Running>>();
  readonly #queues = new Map<string, Semaphore>();

  constructor(api: ComputeApi, lifetime: Deadline) {
    this.#api = api;
    this.#lifetime = lifetime;
    this.#poller = new Poller(lifetime, (paths, deadline) => readOperations(api, paths, deadline));
  }

  /** The instances that the disk is being attached to or detached from. */
  runningOn(diskPath: string): readonly string[] {
    return [...(this.#running.get(diskPath)?.keys() ?? [])];
  }

  async run(change: Change, sender: Sender): Promise<Success> {
    const path = resourcePath(change.instance);
    for (let running = this.#runningFor(change); running; running = this.#runningFor(change)) {
      const outcome = await sender.deadline.race(running.ending);
      if (outcome === undefined || running.verb === change.verb) return outcome ?? stillRunning(running);
    }
    const queue = this.#queues.get(path) ?? new Semaphore(OPERATIONS_PER_INSTANCE);
    remember(this.#queues, path, queue);
    const work = sender.isBesideDriver
      ? this.#start(change, sender)
      : queue.run(sender.deadline, () => this.#start(change, sender));
    return (await sender.deadline.race(work)) ?? stillRunning(change);
  }

  #runningFor({ diskPath, instance }: Change): Running | undefined {
    return this.#running.get(diskPath)?.get(resourcePath(instance));
  }

  async #start(change: Change, sender: Sender): Promise<Success> {
    const { verb, instance, instanceId, diskPath, deviceName, body } = change;
    const series = [sender.intent || this.#ownIntent, verb, instanceId, diskPath, deviceName].join(" ");
    for (let replays = 1; ; replays++) {
      const count = this.#ended.get(series) ?? 0;
      const ended = (): void => remember(this.#ended, series, count + 1);
      const query = { requestId: uuidOf(`${series} ${count}`), deviceName: body ? undefined : deviceName };
      const request: Request = {
        path: `${resourcePath(instance)}/${verb}`,
        query,
        body,
        kind: OPERATION_KIND,
        permission: `compute.instances.${verb}`,
      };
      const started = await this.#api.post(request, sender.deadline, sender.maySend, sender.isBesideDriver);
      if (!started.ok) return started;
      if (started.value.status !== "DONE")
        return (this.#runningFor(change) ?? this.#track(change, started.value, ended)).ending;
      ended();
      const failed = operationFailure(verb, started.value);
      if (!failed && !mayBeUndone(change, sender)) return UNPROVEN;
      // A later operation of the series may still be running, so this must not look like a final refusal.
      if (replays === MAX_REPLAYS) return { ...(failed ?? stillRunning(change)), code: Code.Aborted };
    }
  }

  #track(change: Change, operation: Fields, ended: () => void): Running {
    const { verb, instance, diskPath } = change;
    const path = resourcePath(instance);
    const onDisk = this.#running.get(diskPath) ?? new Map<string, Running>();
    const ending = this.#lifetime
      .within(FOLLOW_LIMIT_MS, (deadline) => this.#follow(change, text(operation.name), ended, deadline))
      .finally(() => {
        onDisk.delete(path);
        if (onDisk.size === 0) this.#running.delete(diskPath);
      });
    const running = { verb, ending };
    this.#running.set(diskPath, onDisk.set(path, running));
    return running;
  }

  async #follow(change: Change, name: string, ended: () => void, deadline: Deadline): Promise<Success> {
    const { project, location } = change.instance;
    const path = `projects/${project}/zones/${location}/operations/${encodeURIComponent(name)}`;
    for (;;) {
      const polled = await this.#poller.next(path, deadline);
      if (polled === undefined) return stillRunning(change);
      if (!polled.ok && polled.code === Code.PermissionDenied) return UNPROVEN;
      if (polled.ok ? polled.value.status !== "DONE" : polled.code !== Code.NotFound) continue;
      ended();
      if (!polled.ok) return UNPROVEN;
      const failed = operationFailure(change.verb, polled.value);
      return failed ? this.#api.report(failed) : { ok: true, value: "done" };
    }
  }
}
