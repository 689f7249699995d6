import protobuf from "protobufjs";
import type { StringMap } from "../../core/volumes/driver.ts";

/**
 * The fields of CSI v1 that mooring sends or reads. No package ships the definitions, and only numbers and types
 * reach the wire, so messages of one shape share a definition and enums are plain integers.
 */
const { root } = protobuf.parse(`
  syntax = "proto3";
  message Empty {}
  message PluginInfo { string name = 1; }
  message Readiness {
    message Flag { bool value = 1; }
    Flag ready = 1;
  }
  message Capabilities {
    message Kind { int32 type = 1; }
    message Capability { Kind kind = 1; }
    repeated Capability capabilities = 1;
  }
  message VolumeCapability {
    message Mount { string fs_type = 1; repeated string mount_flags = 2; }
    message AccessMode { int32 mode = 1; }
    oneof access_type { Empty block = 1; Mount mount = 2; }
    AccessMode access_mode = 3;
  }
  message Publish {
    string volume_id = 1;
    string node_id = 2;
    VolumeCapability volume_capability = 3;
    bool readonly = 4;
    map<string, string> secrets = 5;
    map<string, string> volume_context = 6;
  }
  message Published { map<string, string> publish_context = 1; }
  message Unpublish { string volume_id = 1; string node_id = 2; map<string, string> secrets = 3; }
  message PageRequest { int32 max_entries = 1; string starting_token = 2; }
  message Page {
    message Volume { string volume_id = 2; }
    message Status { repeated string published_node_ids = 1; }
    message Entry { Volume volume = 1; Status status = 2; }
    repeated Entry entries = 1;
    string next_token = 2;
  }
`);

export const CONTROLLER_SERVICE = 1;

export const ControllerRpc = {
  PUBLISH_UNPUBLISH_VOLUME: 2,
  LIST_VOLUMES: 3,
  PUBLISH_READONLY: 8,
  LIST_VOLUMES_PUBLISHED_NODES: 10,
  SINGLE_NODE_MULTI_WRITER: 13,
} as const;

export const AccessMode = {
  SINGLE_NODE_WRITER: 1,
  MULTI_NODE_READER_ONLY: 3,
  MULTI_NODE_MULTI_WRITER: 5,
  SINGLE_NODE_SINGLE_WRITER: 6,
  SINGLE_NODE_MULTI_WRITER: 7,
} as const;

export interface Method<Request, Reply> {
  readonly path: string;
  readonly encode: (request: Request) => Uint8Array;
  readonly decode: (bytes: Buffer) => Reply;
}

function method<Request extends object, Reply>(name: string, request: string, reply: string): Method<Request, Reply> {
  const requestType = root.lookupType(request);
  const replyType = root.lookupType(reply);
  return {
    path: `/csi.v1.${name}`,
    encode: (message) => requestType.encode(message).finish(),
    decode: (bytes) => replyType.toObject(replyType.decode(bytes), { defaults: true }) as Reply,
  };
}

type Empty = Record<string, never>;

export interface Capabilities {
  readonly capabilities: readonly { readonly kind: { readonly type: number } | null }[];
}

interface Unpublish {
  readonly volumeId: string;
  readonly nodeId: string;
  readonly secrets: StringMap | undefined;
}

interface Publish extends Unpublish {
  readonly volumeCapability: { readonly accessMode: { readonly mode: number } } & (
    | { readonly block: Empty }
    | { readonly mount: { readonly fsType: string; readonly mountFlags: readonly string[] } }
  );
  readonly readonly: boolean;
  readonly volumeContext: StringMap;
}

export interface Page {
  readonly entries: readonly {
    readonly volume: { readonly volumeId: string } | null;
    readonly status: { readonly publishedNodeIds: readonly string[] } | null;
  }[];
  readonly nextToken: string;
}

export const Csi = {
  probe: method<Empty, { ready: { value: boolean } | null }>("Identity/Probe", "Empty", "Readiness"),
  pluginInfo: method<Empty, { name: string }>("Identity/GetPluginInfo", "Empty", "PluginInfo"),
  pluginCapabilities: method<Empty, Capabilities>("Identity/GetPluginCapabilities", "Empty", "Capabilities"),
  controllerCapabilities: method<Empty, Capabilities>("Controller/ControllerGetCapabilities", "Empty", "Capabilities"),
  publish: method<Publish, { publishContext: StringMap }>("Controller/ControllerPublishVolume", "Publish", "Published"),
  unpublish: method<Unpublish, Empty>("Controller/ControllerUnpublishVolume", "Unpublish", "Empty"),
  listVolumes: method<{ maxEntries: number; startingToken: string }, Page>(
    "Controller/ListVolumes",
    "PageRequest",
    "Page",
  ),
} as const;
