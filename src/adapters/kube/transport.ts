// The boundary between the Kubernetes protocols in this folder and the wire: HTTP in `http/`, or the simulator.
export const RESOURCES = {
  pods: { apiVersion: "v1", kind: "Pod" },
  nodes: { apiVersion: "v1", kind: "Node" },
  namespaces: { apiVersion: "v1", kind: "Namespace" },
  persistentvolumes: { apiVersion: "v1", kind: "PersistentVolume" },
  persistentvolumeclaims: { apiVersion: "v1", kind: "PersistentVolumeClaim" },
  podtemplates: { apiVersion: "v1", kind: "PodTemplate" },
  secrets: { apiVersion: "v1", kind: "Secret" },
  configmaps: { apiVersion: "v1", kind: "ConfigMap" },
  events: { apiVersion: "v1", kind: "Event" },
  volumeattachments: { apiVersion: "storage.k8s.io/v1", kind: "VolumeAttachment" },
  csinodes: { apiVersion: "storage.k8s.io/v1", kind: "CSINode" },
  csidrivers: { apiVersion: "storage.k8s.io/v1", kind: "CSIDriver" },
  storageclasses: { apiVersion: "storage.k8s.io/v1", kind: "StorageClass" },
  leases: { apiVersion: "coordination.k8s.io/v1", kind: "Lease" },
  poddisruptionbudgets: { apiVersion: "policy/v1", kind: "PodDisruptionBudget" },
  daemonsets: { apiVersion: "apps/v1", kind: "DaemonSet" },
  statefulsets: { apiVersion: "apps/v1", kind: "StatefulSet" },
  replicasets: { apiVersion: "apps/v1", kind: "ReplicaSet" },
  selfsubjectreviews: { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview" },
  selfsubjectaccessreviews: { apiVersion: "authorization.k8s.io/v1", kind: "SelfSubjectAccessReview" },
} as const;

export type Resource = keyof typeof RESOURCES;

export const NODE_LEASE_NAMESPACE = "kube-node-lease";

export interface ObjectName {
  readonly namespace: string;
  readonly name: string;
}

export interface ApiTarget {
  readonly resource: Resource;
  /** Absent for cluster-scoped resources, and to list or watch every namespace. */
  readonly namespace?: string | undefined;
  readonly name?: string | undefined;
  readonly subresource?: "status" | "eviction" | undefined;
  /** Query parameters under the API server's own names, such as `limit`, `continue` and `fieldManager`. */
  readonly query?: Readonly<Record<string, string>> | undefined;
}

export interface ApiRequest extends ApiTarget {
  /** A patch is a JSON merge patch. The body of a delete is its DeleteOptions. */
  readonly verb: "get" | "list" | "create" | "update" | "patch" | "delete";
  readonly body?: unknown;
  readonly timeoutMs: number;
  /** The reply keeps the fields that this transport cuts out of others. */
  readonly isWhole?: boolean;
}

export interface ApiResponse {
  /** The HTTP status, or `NO_ANSWER`. */
  readonly status: number;
  /** Parsed JSON. A failure carries a Status, or at least its `message`. Readers must not change it. */
  readonly body: unknown;
  readonly retryAfterMs?: number | undefined;
  /** The API server's clock, from the Date header. */
  readonly dateMs?: number | undefined;
}

/** The connection failed or the timeout passed. A write may have happened, or may yet. */
export const NO_ANSWER = 0;

export interface WatchEvent {
  readonly type: "ADDED" | "MODIFIED" | "DELETED" | "BOOKMARK" | "ERROR";
  readonly object: unknown;
}

export interface Watch {
  /** Status 200 when the server closed the stream or it was cancelled, else the refusal or `NO_ANSWER`. */
  readonly ended: Promise<ApiResponse>;
  cancel(): void;
}

/** Carries requests to one API server. It never rejects or queues, and leaves retrying to its caller. */
export interface ApiTransport {
  /** The server's URL, for messages. */
  readonly server: string;
  request(request: ApiRequest): Promise<ApiResponse>;
  /** Adds `watch=true` to the target's query. */
  watch(target: ApiTarget, onEvent: (event: WatchEvent) => void): Watch;
  /** Ends everything in flight with `NO_ANSWER` and refuses new requests. */
  close(): void;
}
