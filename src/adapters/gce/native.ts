import type { StorageDriver } from "../../controller/ports/storage.ts";
import { Code, isInUseError } from "../../core/attachment/calls.ts";
import {
  deviceNameFor,
  type GceResource,
  gceAttachments,
  isWithinReach,
  parseResource,
  resourcePath,
} from "../../core/evidence/clouds/gce.ts";
import { text } from "../../core/facts/fields.ts";
import type { AttachRequest, DetachRequest, StringMap } from "../../core/volumes/driver.ts";
import { GCE_DRIVER } from "../../core/volumes/identity.ts";
import type { Deadline } from "../cloud/deadline.ts";
import { type Attacher, nativeDriver, type VolumeTask } from "../cloud/native.ts";
import { DONE, type Failure, failure, noAnswer, type Outcome } from "../cloud/outcome.ts";
import { ReadBatcher } from "../cloud/read-batcher.ts";
import { confirmGone, detach, mayBeGone, type Parts } from "./detach.ts";
import { NO_SUCH_DISK, SERVICE } from "./errors.ts";
import type { Lookup } from "./inventory.ts";
import type { Change } from "./operations.ts";

const ATTACHED: Outcome<StringMap> = { ok: true, value: {} };
const NOT_AN_INSTANCE = failure(Code.InvalidArgument, "--native-attach needs the ID of one Compute Engine instance");

/** Gives a refusal the gRPC code and the words by which the core tells it from others. */
function refusalOf(refused: Failure, diskPath: string): Failure {
  const { reason = "", message, code } = refused;
  if (/NOT_FOUND|notFound/.test(reason) && message.includes(`'${diskPath}'`)) return NO_SUCH_DISK;
  if (reason === "LIMIT_EXCEEDED") return failure(Code.ResourceExhausted, `AttachmentLimitExceeded: ${message}`);
  return code === Code.FailedPrecondition && !isInUseError({ message }) ? { ...refused, code: Code.Internal } : refused;
}

/**
 * Compute Engine's reads lag and an operation's result does not, so every try sends the change, whatever a read has
 * shown.
 */
class DiskAttacher implements Attacher {
  readonly #parts: Parts;
  readonly #instances: ReadBatcher<Lookup>;

  constructor(parts: Parts, lifetime: Deadline) {
    this.#parts = parts;
    this.#instances = new ReadBatcher<Lookup>(lifetime, {
      sweeps: false,
      failureDomainOf: (path) => path.slice(0, path.lastIndexOf("/")),
      read: (paths, context) => parts.inventory.instances(paths, context),
    });
  }

  /** `forceAttach` is never sent, whatever the volume's attributes say: it takes the disk from a machine that may write. */
  async attach({ handle, nodeId, readOnly }: AttachRequest, task: VolumeTask): Promise<Outcome<StringMap>> {
    const { deadline } = task;
    const instance = parseResource(nodeId, "instances");
    if (!instance) return NOT_AN_INSTANCE;
    // A write would go to one zone's copy alone.
    if (handle.includes("/zones/multi-zone/") && !readOnly)
      return failure(Code.InvalidArgument, "a multi-zone disk can be attached only read-only; set readOnly");
    const [disk, lookup] = await Promise.all([
      this.#parts.disks.resolveFor(handle, instance, { priority: "urgent", deadline }),
      this.#read(instance, deadline),
    ]);
    if (!disk.ok) return disk;
    // An earlier attach may have landed, so a failed read must not look like a final refusal.
    if (!lookup.ok) return { ...lookup, code: Code.Unavailable };
    if (!lookup.value) return failure(Code.NotFound, `${SERVICE} has no instance ${nodeId}`);
    const diskPath = resourcePath(disk.value);
    if (!isWithinReach(disk.value, instance))
      return failure(Code.InvalidArgument, `ZoneMismatch: ${diskPath} cannot be attached in ${instance.location}`);

    const deviceName = deviceNameFor(disk.value);
    const mode = readOnly ? "READ_ONLY" : "READ_WRITE";
    const body = { source: diskPath, deviceName, mode, type: "PERSISTENT" };
    const change: Change = {
      verb: "attachDisk",
      instance,
      instanceId: text(lookup.value.id),
      diskPath,
      deviceName,
      body,
    };
    const outcome = await this.#parts.operations.run(change, task);
    if (outcome.ok && outcome.value === "done") return ATTACHED;
    if (!outcome.ok && outcome.code !== Code.FailedPrecondition) return refusalOf(outcome, diskPath);
    return this.#checkAttached(change, mode, outcome.ok ? undefined : outcome, deadline);
  }

  async detach(request: DetachRequest, task: VolumeTask): Promise<Outcome<undefined>> {
    const { deadline } = task;
    const context = { priority: "urgent", deadline } as const;
    const instance = parseResource(request.nodeId, "instances");
    if (!instance) return NOT_AN_INSTANCE;
    const lookup = await this.#read(instance, deadline);
    if (!lookup.ok) return lookup;
    const listed = await detach(request, this.#parts, task, lookup);
    if (!listed.ok || listed.value === "done") return listed.ok ? DONE : listed;
    if (listed.value === "unproven" || !lookup.value) return confirmGone(request, this.#parts.disks, context);

    // Neither record lists the attachment, but both may be stale. So detach the device name that it would have.
    const disk = await this.#parts.disks.resolveFor(request.handle, instance, context);
    if (!disk.ok) return disk;
    const deviceName = deviceNameFor(disk.value);
    if (gceAttachments(lookup.value).some((other) => other.deviceName === deviceName)) return DONE;
    const change = { instance, instanceId: text(lookup.value.id), diskPath: resourcePath(disk.value), deviceName };
    const outcome = await this.#parts.operations.run({ verb: "detachDisk", ...change }, task);
    if (outcome.ok && outcome.value === "unproven")
      return failure(Code.Aborted, "an earlier detachDisk has ended, and another is due");
    return outcome.ok || mayBeGone(outcome) ? DONE : outcome;
  }

  /**
   * Compute Engine refuses a disk that is already on this instance as it does one in use elsewhere, so read which it
   * is.
   */
  async #checkAttached(
    change: Change,
    mode: string,
    refused: Failure | undefined,
    deadline: Deadline,
  ): Promise<Outcome<StringMap>> {
    const { instance, diskPath, deviceName } = change;
    const user = /being used by '[^']*\/instances\/([^']+)'/.exec(refused?.message ?? "")?.[1];
    if (refused && user !== undefined && user !== instance.name) return refusalOf(refused, diskPath);
    const lookup = await this.#read(instance, deadline);
    const listed = gceAttachments(lookup.ok ? lookup.value : undefined).find((each) => each.diskPath === diskPath);
    if (listed?.mode && listed.mode !== mode)
      return failure(Code.AlreadyExists, `${diskPath} is attached ${listed.mode}, and ${mode} is asked for; detach it`);
    if (listed?.deviceName === deviceName) return ATTACHED;
    if (listed)
      return failure(
        Code.Internal,
        `${diskPath} is attached as ${listed.deviceName}, and the node plugin looks for ${deviceName}; detach it`,
      );
    return refused && user === undefined
      ? refusalOf(refused, diskPath)
      : failure(Code.Aborted, `${instance.name} does not list the disk yet`);
  }

  async #read(instance: GceResource, deadline: Deadline): Promise<Lookup> {
    return (await this.#instances.readOne(resourcePath(instance), deadline)) ?? noAnswer(SERVICE);
  }
}

export function nativeGce(parts: Parts, lifetime: Deadline): StorageDriver {
  const identity = { name: GCE_DRIVER, address: `${SERVICE}'s API (--native-attach)`, publishesReadOnly: true };
  return nativeDriver(identity, new DiskAttacher(parts, lifetime), lifetime);
}
