import type {
  CallOptions,
  CallResult,
  DriverIdentity,
  ListedVolume,
  StorageDriver,
} from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import { scrub } from "../../core/facts/scrub.ts";
import type { AttachRequest, DetachRequest, StringMap } from "../../core/volumes/driver.ts";
import { socketPath } from "./address.ts";
import { Channel } from "./channel.ts";
import { listAllPages } from "./listing.ts";
import { AccessMode, type Capabilities, CONTROLLER_SERVICE, ControllerRpc, Csi, type Method } from "./protocol.ts";

export interface CsiCallReport {
  /** Absent until the driver has given its name. */
  readonly driver: string | undefined;
  /** The gRPC path, such as `/csi.v1.Identity/Probe`. */
  readonly method: string;
  readonly code: number;
  readonly migrated: boolean;
  readonly durationMs: number;
}

interface CsiOptions {
  /** The page size of listings. Zero, the default, leaves it to the driver. */
  readonly maxEntries?: number;
  readonly onCall?: ((report: CsiCallReport) => void) | undefined;
}

type Caller = <Request, Reply>(method: Method<Request, Reply>, request: Request) => Promise<CallResult<Reply>>;

const NO_NODE_ID = {
  ok: false,
  code: Code.InvalidArgument,
  message: "the call was not sent: it has no node ID, which a driver takes to mean every node",
} as const;

function typesOf({ capabilities }: Capabilities): Set<number | undefined> {
  return new Set(capabilities.map(({ kind }) => kind?.type));
}

export class CsiDriver implements StorageDriver {
  readonly address: string;
  readonly #channel: Channel;
  readonly #options: CsiOptions;
  #name: string | undefined;

  /** Throws `UsageError` for an address that no driver could come to serve. Connects at the first call. */
  constructor(address: string, options: CsiOptions = {}) {
    this.address = address;
    this.#channel = new Channel(socketPath(address));
    this.#options = options;
  }

  async identify(options: CallOptions): Promise<CallResult<DriverIdentity>> {
    const call = this.#caller(options);
    const probe = await call(Csi.probe, {});
    if (!probe.ok) return probe;
    if (probe.value.ready?.value === false) {
      return { ok: false, code: Code.Unavailable, message: "the driver says that it is not ready yet" };
    }

    const info = await call(Csi.pluginInfo, {});
    if (!info.ok) return info;
    const { name } = info.value;
    if (name === "") return { ok: false, code: Code.Internal, message: "the driver gave an empty name" };
    this.#name = name;

    const services = await call(Csi.pluginCapabilities, {});
    if (!services.ok) return services;
    const controller: CallResult<Capabilities> = typesOf(services.value).has(CONTROLLER_SERVICE)
      ? await call(Csi.controllerCapabilities, {})
      : { ok: true, value: { capabilities: [] } };
    if (!controller.ok) return controller;

    const rpcs = typesOf(controller.value);
    return {
      ok: true,
      value: {
        name,
        publishes: rpcs.has(ControllerRpc.PUBLISH_UNPUBLISH_VOLUME),
        publishesReadOnly: rpcs.has(ControllerRpc.PUBLISH_READONLY),
        singleNodeMultiWriter: rpcs.has(ControllerRpc.SINGLE_NODE_MULTI_WRITER),
        listsAttachments: rpcs.has(ControllerRpc.LIST_VOLUMES) && rpcs.has(ControllerRpc.LIST_VOLUMES_PUBLISHED_NODES),
      },
    };
  }

  async attach(request: AttachRequest, options: CallOptions): Promise<CallResult<StringMap>> {
    if (!request.nodeId) return NO_NODE_ID;
    const { access } = request;
    const result = await this.#caller(options)(Csi.publish, {
      volumeId: request.handle,
      nodeId: request.nodeId,
      volumeCapability: {
        ...(access.type === "block" ? { block: {} } : { mount: access }),
        accessMode: { mode: AccessMode[request.mode] },
      },
      readonly: request.readOnly,
      secrets: options.secrets,
      volumeContext: request.attributes,
    });
    return result.ok ? { ok: true, value: result.value.publishContext } : result;
  }

  async detach({ handle, nodeId }: DetachRequest, options: CallOptions): Promise<CallResult<undefined>> {
    if (!nodeId) return NO_NODE_ID;
    const result = await this.#caller(options)(Csi.unpublish, { volumeId: handle, nodeId, secrets: options.secrets });
    return result.ok ? { ok: true, value: undefined } : result;
  }

  list(options: CallOptions): Promise<CallResult<readonly ListedVolume[]>> {
    const call = this.#caller(options);
    const maxEntries = this.#options.maxEntries ?? 0;
    return listAllPages((startingToken) => call(Csi.listVolumes, { maxEntries, startingToken }));
  }

  close(): void {
    this.#channel.close();
  }

  /** The calls made through one caller share one timeout. */
  #caller({ timeoutMs, secrets, migrated = false }: CallOptions): Caller {
    const deadlineMs = performance.now() + timeoutMs;
    return async (method, request) => {
      const startMs = performance.now();
      const result = await this.#channel.call(method, request, deadlineMs - startMs);
      this.#options.onCall?.({
        driver: this.#name,
        method: method.path,
        code: result.ok ? Code.OK : result.code,
        migrated,
        durationMs: performance.now() - startMs,
      });
      return result.ok ? result : { ...result, message: scrub(result.message, secrets) };
    };
  }
}
