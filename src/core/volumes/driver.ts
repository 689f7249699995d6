/** What a storage driver says it can do. */
export interface DriverAbilities {
  /** CONTROLLER_SERVICE and PUBLISH_UNPUBLISH_VOLUME. */
  readonly publishes: boolean;
  /** PUBLISH_READONLY. */
  readonly publishesReadOnly: boolean;
  /** SINGLE_NODE_MULTI_WRITER. */
  readonly singleNodeMultiWriter: boolean;
  /** LIST_VOLUMES and LIST_VOLUMES_PUBLISHED_NODES. */
  readonly listsAttachments: boolean;
  /** It is the cloud's own API, and shares its rate limits with the provider. */
  readonly isProvider?: boolean;
}

export type CsiAccessMode =
  | "SINGLE_NODE_WRITER"
  | "MULTI_NODE_READER_ONLY"
  | "MULTI_NODE_MULTI_WRITER"
  | "SINGLE_NODE_SINGLE_WRITER"
  | "SINGLE_NODE_MULTI_WRITER";

export type StringMap = Readonly<Record<string, string>>;

export interface DetachRequest {
  readonly handle: string;
  /** Never empty: to a driver, no node means every node. */
  readonly nodeId: string;
}

export interface AttachRequest extends DetachRequest {
  readonly access:
    | { readonly type: "block" }
    | { readonly type: "mount"; readonly fsType: string; readonly mountFlags: readonly string[] };
  readonly mode: CsiAccessMode;
  readonly readOnly: boolean;
  readonly attributes: StringMap;
}
