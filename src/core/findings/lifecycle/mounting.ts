// Why the kubelet has not mounted a pod's volumes. Only its events tell, and a mount that hangs may have none.

import { type EventDetails, PAST_MOUNTING, RUNTIME_TIMEOUT } from "../../facts/events.ts";
import type { PodVolume, Startup } from "../../facts/lifecycle.ts";
import { codeOfMessage } from "../error-signs.ts";
import { KNOWN_ERRORS, knownError, mostTelling, stillRecurring, wordsForError } from "../known-errors.ts";
import { namespaceOf } from "../text.ts";
import { podStep, type Step, step, type Words } from "../words.ts";
import { readPluginLog, whyUnregistered } from "./plugins.ts";
import { type LifecycleView, lastEvent, MINUTE_MS, type Pv, pvOf, type Stall, type StartingPod } from "./view.ts";

/** As long as the kubelet itself waits before it reports a timeout. */
export const MOUNT_MS = 2 * MINUTE_MS;
const SILENT_MOUNT_MS = 5 * MINUTE_MS;
/** How long an API server keeps events. No image takes longer to pull. */
const EVENTS_KEPT_MS = 60 * MINUTE_MS;
const BACK_OFF_MS = 6 * MINUTE_MS;
const FAILURES = ["FailedMount", "FailedMapVolume", "VolumePermissionChangeInProgress"];
/** The kubelet has waited, and does not say for what. */
const ONLY_WAITED =
  /unmounted volumes=.*: (timed out waiting for the condition|context \w+( exceeded)?)$|timeout expired waiting/;
/** The claim has a finding of its own. */
const CLAIMS_FAULT = /error processing PVC .*(not found|not bound|being deleted|non-bound phase|not owner)/;
/** The kubelet makes these itself, so they cannot hang. */
const MADE_LOCALLY = ["projected", "emptyDir", "downwardAPI", "secret", "configMap", "hostPath", ""];
const KUBELET_LOG = "journalctl -u kubelet -n 200";

/** A container's restarts show that its trouble has lasted, but not since when. */
const REPEATED = { sinceMs: undefined, normalMs: 0 };

const CLAIM_TWICE: Partial<Words> = {
  summary: "The pod names the same claim twice. Most kubelets mount it once, and wait for the other for ever.",
  next: "The pod does not start.",
  steps: [step("Give the pod one volume for that claim, and mount it at both places, with a subPath if need be.")],
};

interface Volume extends PodVolume {
  readonly pv: Pv | undefined;
}

interface Mounting {
  readonly volumes: readonly Volume[];
  /** The recurring failures since the pod last got further. */
  readonly failures: readonly EventDetails[];
  readonly events: readonly EventDetails[];
  readonly sinceMs: number | undefined;
}

/** Undefined unless a live kubelet has yet to mount the pod's volumes. */
function mountingOf(pod: StartingPod, view: LifecycleView): Mounting | undefined {
  const { node } = view.cluster.nodeView(pod.nodeName);
  if (pod.nodeName === "" || (node ? !node.ready : view.knows("nodes"))) return undefined;
  const events = view.eventsOf(pod, "Pod").filter(({ lastMs }) => lastMs >= (pod.startup.sinceMs ?? 0));
  const pastMs = lastEvent(events, ...PAST_MOUNTING)?.lastMs;
  const failures = events.filter(({ reason, lastMs }) => FAILURES.includes(reason) && lastMs > (pastMs ?? 0));
  if (pastMs !== undefined && failures.length === 0) return undefined;
  // A container is restarted only once its volumes are mounted, and otherwise within its back-off.
  const isNotRestarted =
    (failures.at(-1)?.lastMs ?? 0) - (pod.startup.endedMs ?? Number.POSITIVE_INFINITY) > BACK_OFF_MS;
  if (pod.startup.mounting === "over" && !isNotRestarted) return undefined;
  const sinceMs = lastEvent(events, "SuccessfulAttachVolume")?.firstMs ?? pod.startup.sinceMs;
  return { volumes: volumesOf(pod.startup, view), failures: stillRecurring(failures), events, sinceMs };
}

export function volumesOf({ volumes }: Pick<Startup, "volumes">, view: LifecycleView): readonly Volume[] {
  return volumes.map((volume) => {
    const pv = pvOf(volume.claim, view);
    return { ...volume, pv, driver: pv?.spec?.id.kind === "csi" ? pv.spec.id.driver : volume.driver };
  });
}

function unmountedIn(message: string): readonly string[] | undefined {
  return /unmounted volumes=\[([^\]]*)\]/.exec(message)?.[1]?.split(" ");
}

/** The kubelet calls a claim's volume by the name of its PV, and any other by its name in the pod. */
function volumeIn(
  message: string,
  volumes: readonly Volume[],
  view: LifecycleView,
  likely?: Volume,
): Volume | undefined {
  const named =
    /(?:for (?:volume|volumeMount) "|process volumes=\[|\/kubernetes\.io~[\w-]+\/|volume-subpaths\/|cannot find volume ")([\w.-]+)/.exec(
      message,
    )?.[1];
  const unmounted = volumes.filter(({ name }) => unmountedIn(message)?.includes(name) ?? true);
  return (
    volumes.find(({ claim }) => named !== undefined && view.claim(claim)?.volumeName === named) ??
    volumes.find(({ name }) => name === named) ??
    likely ??
    unmounted.find(({ kind }) => !MADE_LOCALLY.includes(kind)) ??
    unmounted[0]
  );
}

/** The errors that say what failed, for each volume that a later timeout does not show to be mounted. */
function errorsByVolume({ volumes, failures }: Mounting, view: LifecycleView): ReadonlyMap<Volume, EventDetails> {
  const timeout = failures.findLast(({ message }) => ONLY_WAITED.test(message));
  const isOver = ({ name }: Volume, { lastMs }: EventDetails): boolean =>
    timeout !== undefined && timeout.lastMs > lastMs && unmountedIn(timeout.message)?.includes(name) === false;
  const errors = failures.filter(({ message }) => !ONLY_WAITED.test(message) && !CLAIMS_FAULT.test(message));
  const found = new Map<Volume, EventDetails>();
  for (const volume of volumes) {
    const own = errors.filter(({ message }) => volumeIn(message, volumes, view) === volume);
    const error = mostTelling("mount", own);
    if (error && !isOver(volume, own.at(-1) ?? error)) found.set(volume, error);
  }
  return found;
}

/** Whether a controller has to attach it, so that its placement has the finding until then. */
export function attaches({ pv }: Volume, view: LifecycleView): boolean {
  const id = pv?.spec?.id;
  if (!pv || id?.kind !== "csi") return id?.kind === "direct";
  const isSure = view.knows("csidrivers") || view.cluster.attachments.ofPv(pv.key).length > 0;
  return isSure && view.cluster.attachRequired(id.driver);
}

function isUnregistered({ driver, pv }: Volume, { nodeName }: StartingPod, view: LifecycleView): boolean {
  if (driver === "" || pv?.spec?.migrated || !view.knows("csinodes")) return false;
  return !view.cluster.nodeView(nodeName).csiNode?.nodeIds.has(driver);
}

/** On a new node, the first mounts fail like this until the plugin has started. */
function saysUnregistered({ message }: EventDetails): boolean {
  return codeOfMessage(message) === "driver-missing";
}

export function missingPlugins(pod: StartingPod, view: LifecycleView): readonly Stall[] {
  const mounting = mountingOf(pod, view);
  if (!mounting) return [];
  const { sinceMs } = mounting;
  const errors = errorsByVolume(mounting, view);
  return mounting.volumes.flatMap((volume) => {
    const event = errors.get(volume);
    const error = event && saysUnregistered(event) ? event : undefined;
    const persists = error !== undefined && error.lastMs - (sinceMs ?? 0) >= MOUNT_MS;
    if (isUnregistered(volume, pod, view) ? attaches(volume, view) : !persists) return [];
    const driver = volume.driver || /driver name (\S+) not found/.exec(error?.message ?? "")?.[1] || "the driver";
    const cause = whyUnregistered(driver, pod.nodeName, view);
    return { cause, claim: volume.claim, error: error?.message, sinceMs, normalMs: MOUNT_MS };
  });
}

function failed(volume: Volume | undefined, error: string, pod: StartingPod, view: LifecycleView): Stall {
  const failure = `The kubelet on ${pod.nodeName} cannot mount a volume.`;
  const words = wordsForError("mount", error, failure, readLog(volume, pod, view));
  const cause = { ...words, evidence: describe(volume, view) };
  return { cause, claim: volume?.claim ?? "", error, sinceMs: pod.startup.sinceMs, normalMs: MOUNT_MS };
}

/** The kubelet has mounted the volumes, and a container cannot be given one. */
function failedContainer(pod: StartingPod, view: LifecycleView): Stall | undefined {
  const { containerError, crash } = pod.startup;
  const volumes = volumesOf(pod.startup, view);
  // The runtime's errors name every kind of volume but a hostPath, so that is the likely one if they name none.
  const onHost = volumes.find(({ kind }) => kind === "hostPath");
  if (crash && !crash.hasRun)
    return { ...failed(volumeIn(crash.error, volumes, view, onHost), crash.error, pod, view), ...REPEATED };
  if (containerError === undefined) return undefined;
  const messages = [containerError, lastEvent(view.eventsOf(pod, "Pod"), "Failed")?.message ?? ""].filter(Boolean);
  const error = messages.find((message) => knownError("mount", message)?.isVague === undefined) ?? messages[0];
  if (error === undefined) return undefined;
  const volume = volumeIn(error, volumes, view, RUNTIME_TIMEOUT.test(error) ? undefined : onHost);
  const stall = failed(volume, error, pod, view);
  const { steps, unsafe, sign } = KNOWN_ERRORS["selinux-relabel"];
  if (!RUNTIME_TIMEOUT.test(error) || sign.test(error)) return stall;
  const summary = `The container runtime on ${pod.nodeName} times out, probably while it gives every file of a volume an SELinux label.`;
  const look = step(
    "To be sure, see on that node whether SELinux is on and what the runtime does:",
    "getenforce",
    "journalctl -u crio -u containerd -n 200",
  );
  const cause = { ...stall.cause, summary, steps: [look, ...steps], unsafe };
  return volume?.pv && { ...stall, cause, suspected: true };
}

/** A container's last message looks like a storage error. It names no volume, so the first that could fail is taken. */
function crashedOnVolume({ startup }: StartingPod, view: LifecycleView): readonly Stall[] {
  const volume = volumesOf(startup, view).find(({ kind }) => !MADE_LOCALLY.includes(kind));
  if (!startup.crash || !volume) return [];
  const { error } = startup.crash;
  const failure = "A container keeps ending with an error of its storage.";
  const look = step("To be sure, see in the container's log which file it is, and which volume has that.");
  const { steps = [], ...words } = wordsForError("use", error, failure, look);
  const next = "The container is started again and again, and fails the same way.";
  // `look` moves from last to first, since the cause is only suspected.
  const cause = { next, ...words, steps: [look, ...steps.slice(0, -1)], evidence: describe(volume, view) };
  return [{ cause, claim: volume.claim, error, suspected: true, ...REPEATED }];
}

export function failedMounts(pod: StartingPod, view: LifecycleView): readonly Stall[] {
  const inContainer = failedContainer(pod, view);
  if (inContainer) return [inContainer];
  const mounting = mountingOf(pod, view);
  if (!mounting?.failures.length && pod.startup.crash) return crashedOnVolume(pod, view);
  if (!mounting) return [];
  const errors = [...errorsByVolume(mounting, view)].filter(
    ([volume, error]) => !saysUnregistered(error) && !isUnregistered(volume, pod, view),
  );
  const { sinceMs } = mounting;
  if (errors.length > 0)
    return errors.map(([volume, { message }]) => ({ ...failed(volume, message, pod, view), sinceMs }));
  const hang = missingPlugins(pod, view).length > 0 ? undefined : silentMount(pod, mounting, view);
  return hang ? [hang] : [];
}

/** Every volume is there to be mounted, and the kubelet reports nothing, or only that it has waited. */
function silentMount(pod: StartingPod, mounting: Mounting, view: LifecycleView): Stall | undefined {
  const { volumes, failures, events, sinceMs } = mounting;
  const { node } = view.cluster.nodeView(pod.nodeName);
  const wasAttached = ({ pv }: Volume): boolean =>
    node?.attached.has(pv?.spec?.id.uniqueName ?? "") ||
    events.some(({ reason, message }) => reason === "SuccessfulAttachVolume" && message.includes(`"${pv?.key}"`));
  const isAwaited = (volume: Volume): boolean =>
    volume.claim !== "" &&
    (!view.claim(volume.claim)?.bound || (node?.managed !== false && attaches(volume, view) && !wasAttached(volume)));
  const awaitsInlineDisk = pod.inline.some(({ id }) => node?.managed && !node.attached.has(id.uniqueName));
  const isAttaching =
    lastEvent(events, "FailedAttachVolume", "SuccessfulAttachVolume")?.reason === "FailedAttachVolume";
  if (volumes.some(isAwaited) || awaitsInlineDisk || (!node && isAttaching)) return undefined;
  if (failures.some(({ message }) => CLAIMS_FAULT.test(message))) return undefined;

  const error = failures.findLast(({ message }) => ONLY_WAITED.test(message))?.message;
  const { changesOwnership, mounting: stage } = pod.startup;
  const volume = volumeIn(error ?? "", volumes, view);
  const mayHang = stage === "pending" || (stage === "unknown" && !pod.started);
  const isShown = error !== undefined || (mayHang && view.knows("events", namespaceOf(pod.key)));
  if (!volume || !isShown || (error === undefined && MADE_LOCALLY.includes(volume.kind))) return undefined;
  const look = podStep("To see what it waits for, read the kubelet's log on that node:", KUBELET_LOG);
  const { steps, next, unsafe } = KNOWN_ERRORS["ownership-slow"];
  const isSlow = changesOwnership && volume.kind !== "nfs" && !MADE_LOCALLY.includes(volume.kind);
  const words: Partial<Words> = isSlow
    ? {
        summary: `The kubelet on ${pod.nodeName} is probably still giving every file of a volume to the pod's fsGroup.`,
        steps: [step("To be sure, on that node:", "journalctl -u kubelet | grep 'volume ownership'"), ...steps],
        next,
        unsafe,
      }
    : {
        summary: `A mount on ${pod.nodeName} has had neither a result nor an error.`,
        next: "The kubelet waits for it for ever.",
        steps: [look, ...KNOWN_ERRORS["call-hangs"].steps, ...(volume.driver ? [readLog(volume, pod, view)] : [])],
      };
  const isTwice = volumes.some((other) => other !== volume && other.claim !== "" && other.claim === volume.claim);
  // Newer kubelets report no timeout, but say that the pod has no sandbox. With neither, it may be pulling an image.
  const onlyIfLasting = error === undefined && stage !== "pending";
  const normalMs = onlyIfLasting ? EVENTS_KEPT_MS : error === undefined ? SILENT_MOUNT_MS : MOUNT_MS;
  const cause = { ...(isTwice ? CLAIM_TWICE : words), evidence: describe(volume, view) };
  return {
    cause,
    claim: volume.claim,
    error,
    sinceMs,
    normalMs,
    onlyIfLasting,
    suspected: isTwice || isSlow || error === undefined,
  };
}

function describe(volume: Volume | undefined, view: LifecycleView): readonly string[] {
  if (!volume) return [];
  const { name, kind, driver, pv } = volume;
  const source = pv ? `PV ${pv.key}` : `of the kind ${kind}`;
  const attach = pv && !attaches(volume, view) && view.knows("csidrivers") ? ", which needs no attach" : "";
  return [`the pod's volume ${name} is ${source}${driver && ` of ${driver}`}${attach}`];
}

function readLog(volume: Volume | undefined, { nodeName }: StartingPod, view: LifecycleView): Step {
  return volume?.driver
    ? readPluginLog(volume.driver, nodeName, view)
    : step("For more, read the kubelet's log on that node:", KUBELET_LOG);
}
