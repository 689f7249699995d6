import type { V1Node } from "@kubernetes/client-node";
import type { UnmountStep } from "../../lab/kubelet.ts";
import { MANAGED_ANNOTATION } from "../../lab/kubelet.ts";

/** What a controller can see of a kubelet in one version of its Node. */
export interface Report {
  uid: string | undefined;
  ready: boolean;
  bootID: string | undefined;
  annotation: string | undefined;
  inUse: boolean;
}

export function reportIn({ metadata, status }: V1Node, uniqueName: string): Report {
  return {
    uid: metadata?.uid,
    ready: status?.conditions?.some(({ type, status }) => type === "Ready" && status === "True") ?? false,
    bootID: status?.nodeInfo?.bootID,
    annotation: metadata?.annotations?.[MANAGED_ANNOTATION],
    inUse: status?.volumesInUse?.includes(uniqueName) ?? false,
  };
}

type Done = Promise<unknown> | unknown;

/** A kubelet, real or not, with one pod that has one volume mounted. The test plays every controller. */
export interface Subject {
  /** Each version of the Node since the pod started. */
  readonly reports: readonly Report[];
  report(): Promise<Report | undefined>;
  isMounted(): Promise<boolean>;
  until(what: string, check: () => Promise<unknown>): Promise<unknown>;
  /** Returns once the kubelet has acted on all that came before, and has reported it. */
  settle(): Promise<unknown>;

  /** Deletes the pod by force, and returns once the kubelet is stuck at this step of the unmount. */
  deletePod(stuckAt: UnmountStep): Done;
  deleteNode(): Done;
  /** Adds or withdraws the volume's entry in volumesAttached. */
  setEntry(present: boolean): Done;
  annotate(value: string): Done;

  unjam(): Done;
  restart(): Done;
  reboot(): Done;
}
