// A cloud's own API in the place of its CSI driver's controller.

import type { CallOptions, CallResult, StorageDriver } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import type { AttachRequest, DetachRequest, StringMap } from "../../core/volumes/driver.ts";
import type { Deadline } from "./deadline.ts";
import { type Failure, failure, type Outcome } from "./outcome.ts";

/** One attach or detach, through all the calls that it takes. */
export interface Mission {
  readonly deadline: Deadline;
  /** The same for every try at one attachment, also after a restart. */
  readonly intent: string;
  /** The attach is not wanted any more, and is only to be seen to its end. */
  readonly isSettling: boolean;
  /** A kubelet has been told before that it may mount this attachment. */
  readonly wasOffered: boolean;
  /** Asked just before each call that changes something. */
  maySend(): boolean;
}

export interface Attacher {
  attach(request: AttachRequest, mission: Mission): Promise<Outcome<StringMap>>;
  detach(request: DetachRequest, mission: Mission): Promise<Outcome<undefined>>;
}

interface NativeIdentity {
  readonly name: string;
  readonly address: string;
  readonly publishesReadOnly: boolean;
}

export const WITHDRAWN: Failure = failure(Code.Aborted, "not sent, since the facts changed while it waited its turn");

/** One call follows its operation to the end, which takes far longer than a driver gets for an answer. */
const TIMEOUTS_PER_MISSION = 8;

export function nativeDriver(identity: NativeIdentity, attacher: Attacher, lifetime: Deadline): StorageDriver {
  const { name, address, publishesReadOnly } = identity;
  const abilities = { publishes: true, publishesReadOnly, singleNodeMultiWriter: false, listsAttachments: false };

  async function carryOut<Value>(
    { timeoutMs, intent = "", isSettling = false, wasOffered = true, maySend }: CallOptions,
    work: (mission: Mission) => Promise<Outcome<Value>>,
  ): Promise<CallResult<Value>> {
    let hasSent = false;
    const mayGo = (): boolean => {
      const may = maySend?.() ?? true;
      hasSent ||= may;
      return may;
    };
    const outcome = await lifetime.within(timeoutMs * TIMEOUTS_PER_MISSION, (deadline) =>
      work({ deadline, intent, isSettling, wasOffered, maySend: mayGo }),
    );
    return outcome === WITHDRAWN && !hasSent ? { ...WITHDRAWN, isUnsent: true } : outcome;
  }

  return {
    address,
    identify: async () => ({ ok: true, value: { name, ...abilities, isProvider: true } }),
    attach: (request, options) => carryOut(options, (mission) => attacher.attach(request, mission)),
    detach: (request, options) => carryOut(options, (mission) => attacher.detach(request, mission)),
    list: async () => failure(Code.Unimplemented, "the cloud's own readings stand in for a listing"),
    close: () => lifetime.end(),
  };
}
