import type { Resource } from "../../adapters/kube/transport.ts";

export type Strings = Readonly<Record<string, string>>;
export type Json = Readonly<Record<string, unknown>>;

export interface Metadata {
  readonly name: string;
  readonly generateName?: string;
  readonly namespace?: string;
  readonly uid?: string;
  readonly resourceVersion?: string;
  readonly creationTimestamp?: string;
  readonly deletionTimestamp?: string;
  readonly deletionGracePeriodSeconds?: number;
  readonly labels?: Strings;
  readonly annotations?: Strings;
  readonly finalizers?: readonly string[];
  readonly ownerReferences?: readonly Json[];
  readonly managedFields?: readonly Json[];
}

/** Stored objects are shared with every reader and never changed in place. */
export interface KubeObject {
  readonly apiVersion?: string;
  readonly kind?: string;
  readonly metadata: Metadata;
  readonly spec?: unknown;
  readonly status?: unknown;
}

export interface Pod extends KubeObject {
  readonly spec: { readonly nodeName?: string; readonly volumes?: readonly Json[]; readonly containers: Json[] };
  readonly status?: {
    readonly phase?: "Pending" | "Running" | "Succeeded" | "Failed";
    readonly containerStatuses?: readonly { readonly name: string; readonly state: Json }[];
  };
}

export interface Node extends KubeObject {
  readonly spec: {
    readonly providerID?: string;
    readonly taints?: readonly Strings[];
    readonly unschedulable?: boolean;
  };
  readonly status: {
    readonly conditions?: readonly Strings[];
    readonly nodeInfo?: { readonly systemUUID: string; readonly bootID: string };
    readonly volumesInUse?: readonly string[];
    readonly volumesAttached?: readonly { readonly name: string; readonly devicePath: string }[];
  };
}

interface VolumeError {
  readonly message?: string;
  readonly errorCode?: number;
}

export interface VolumeAttachment extends KubeObject {
  readonly spec: {
    readonly attacher: string;
    readonly nodeName: string;
    readonly source: { readonly persistentVolumeName?: string; readonly inlineVolumeSpec?: Json };
  };
  readonly status?: {
    readonly attached: boolean;
    readonly attachmentMetadata?: Strings;
    readonly attachError?: VolumeError;
    readonly detachError?: VolumeError;
  };
}

export interface CsiNode extends KubeObject {
  readonly spec: { readonly drivers: readonly { readonly name: string; readonly nodeID: string }[] };
}

export interface Secret extends KubeObject {
  readonly data: Strings;
}

interface TypedObjects {
  pods: Pod;
  nodes: Node;
  volumeattachments: VolumeAttachment;
  csinodes: CsiNode;
  secrets: Secret;
}

export type ObjectOf<R extends Resource> = R extends keyof TypedObjects ? TypedObjects[R] : KubeObject;

/** One write. `before` is absent for a creation and `after` for a removal. */
export type Change = {
  [R in Resource]: {
    readonly resource: R;
    readonly before: ObjectOf<R> | undefined;
    readonly after: ObjectOf<R> | undefined;
    /** The latest state: `after`, or for a removal the last stored state at the removal's version. */
    readonly object: ObjectOf<R>;
    readonly version: number;
    /** Who wrote it. */
    readonly by: string;
  };
}[Resource];

export function keyOf({ namespace, name }: { namespace?: string | undefined; name?: string | undefined }): string {
  return namespace ? `${namespace}/${name}` : (name ?? "");
}

/** Kubernetes keeps whole seconds. */
export function timestamp(wallMs: number): string {
  return `${new Date(wallMs).toISOString().slice(0, 19)}Z`;
}
