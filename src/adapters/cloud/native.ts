// --native-attach: a StorageDriver that calls a cloud's API itself, in the place of the CSI driver's controller.

import type { CallOptions, CallResult, MaySend, StorageDriver } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import type { AttachRequest, DetachRequest, StringMap } from "../../core/volumes/driver.ts";
import type { Deadline } from "./deadline.ts";
import { type Failure, failure, type Outcome } from "./outcome.ts";

/** One attach or detach, through all the calls that it takes. */
export interface VolumeTask {
  readonly deadline: Deadline;
  /** Identifies the attachment. It is the same for every try, also after a restart. */
  readonly intent: string;
  /** The attach is no longer wanted. It is repeated only to learn how the earlier call ended. */
  readonly isSettling: boolean;
  /** A kubelet has been told before that it may mount this attachment. */
  readonly wasOffered: boolean;
  /** Asked just before each call that changes something. */
  readonly maySend: MaySend;
}

export interface Attacher {
  attach(request: AttachRequest, task: VolumeTask): Promise<Outcome<StringMap>>;
  detach(request: DetachRequest, task: VolumeTask): Promise<Outcome<undefined>>;
}

interface NativeIdentity {
  readonly name: string;
  readonly address: string;
  readonly publishesReadOnly: boolean;
}

export const WITHDRAWN: Failure = failure(Code.Aborted, "not sent, since the facts changed while it waited its turn");

/** An attach or detach waits here until the cloud has finished it, which takes far longer than a CSI call's timeout. */
const TIMEOUTS_PER_TASK = 8;

export function nativeDriver(identity: NativeIdentity, attacher: Attacher, lifetime: Deadline): StorageDriver {
  const { name, address, publishesReadOnly } = identity;
  const abilities = { publishes: true, publishesReadOnly, singleNodeMultiWriter: false, listsAttachments: false };

  async function carryOut<Value>(
    { timeoutMs, intent = "", isSettling = false, wasOffered = true, maySend }: CallOptions,
    work: (task: VolumeTask) => Promise<Outcome<Value>>,
  ): Promise<CallResult<Value>> {
    let hasSent = false;
    const mayGo = async (): Promise<boolean> => {
      const may = (await maySend?.()) ?? true;
      hasSent ||= may;
      return may;
    };
    const outcome = await lifetime.within(timeoutMs * TIMEOUTS_PER_TASK, (deadline) =>
      work({ deadline, intent, isSettling, wasOffered, maySend: mayGo }),
    );
    return outcome === WITHDRAWN && !hasSent ? { ...WITHDRAWN, isUnsent: true } : outcome;
  }

  return {
    address,
    identify: async () => ({ ok: true, value: { name, ...abilities, isProvider: true } }),
    attach: (request, options) => carryOut(options, (task) => attacher.attach(request, task)),
    detach: (request, options) => carryOut(options, (task) => attacher.detach(request, task)),
    list: async () => failure(Code.Unimplemented, "the cloud's own readings stand in for a listing"),
    close: () => lifetime.end(),
  };
}
