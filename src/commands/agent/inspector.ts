// Inspects one node's mounts. Between inspections it remembers each volume's device and each fault's age.

import type { Host, HostState } from "../../adapters/linux/host.ts";
import { type Place, placeOf } from "../../adapters/linux/layout.ts";
import { type MountCode, scrubWords } from "../../core/facts/mount-report.ts";
import type { NodeFacts } from "../../core/facts/objects.ts";
import { MOUNTS } from "../../core/findings/entries/mounts.ts";
import { type Finding, severityOf } from "../../core/findings/finding.ts";
import type { VolumeId } from "../../core/volumes/identity.ts";
import type { Clock } from "../../util/clock.ts";
import type { DesiredState, Questions } from "./desired-state.ts";
import { faultsOf, type MountFault, type Scene } from "./faults.ts";
import { type HostVolume, isHeld, takeInventory, traceOf } from "./inventory.ts";

export interface AgedFault extends MountFault {
  readonly ageMs: number;
}

export interface Inspection extends Scene {
  readonly faults: readonly AgedFault[];
  /** The attachable volumes that a detach would pull from under something. */
  readonly mounted: readonly string[];
  readonly traces: readonly string[];
  /** `mounted` misses nothing: every volume in use is identified, and it is known whether its driver attaches. */
  readonly isComplete: boolean;
}

export interface NodeFinding extends Finding {
  readonly code: MountCode;
}

const PROBE_PERIOD_MS = 60_000;
const MOST_EVIDENCE = 8;

export function findingOf(fault: MountFault, node: string): NodeFinding {
  const { code, volume, pods } = fault;
  const { lines, ...seen } = fault.evidence();
  const words = MOUNTS[code].onNode({ ...seen, nodeName: node });
  const { summary, evidence, remedy } = scrubWords({ ...words, evidence: lines });
  const rest = evidence.length - MOST_EVIDENCE;
  const shown = [...evidence.slice(0, MOST_EVIDENCE), ...(rest > 0 ? [`and ${rest} more`] : [])];
  return { code, severity: severityOf(pods), summary, volume, node, pods, evidence: shown, remedy };
}

export class Inspector {
  readonly #host: Host;
  readonly #clock: Clock;
  readonly #nodeName: string;
  readonly #probeErrors = new Map<string, string>();
  readonly #probedAtMs = new Map<string, number>();
  #hostVolumes: readonly HostVolume[] = [];
  #mounted: readonly string[] = [];
  #firstSeenMs = new Map<string, number>();
  #questions: Questions = { pvNames: [], drivers: [] };

  constructor(host: Host, clock: Clock, nodeName: string) {
    this.#host = host;
    this.#clock = clock;
    this.#nodeName = nodeName;
  }

  /** The PersistentVolumes and CSIDrivers that the last inspection needed, to be read before the next. */
  get questions(): Questions {
    return this.#questions;
  }

  /** Listing what is mounted needs only the Node, so it works even while pods cannot be read. */
  inspect(node: NodeFacts | undefined, desired: DesiredState | undefined): Inspection {
    const state = this.#host.look();
    const reported = node?.mounts?.bootId === state.bootId ? node.mounts.mounted : [];
    // A kubelet lists a volume before it mounts it, and only if it attaches.
    const names = [
      ...new Set([...(node?.attached.keys() ?? []), ...(node?.listedInUse ?? []), ...reported, ...this.#mounted]),
    ];
    const ofPlace = ({ podUid = "", specName = "" }: Place): VolumeId | undefined => {
      const named = desired?.pvs.get(specName);
      // An inline volume's directory may have a PersistentVolume's name by chance.
      return (
        desired?.pods.get(podUid)?.volumes.get(specName) ??
        (names.includes(named?.uniqueName ?? "") && !desired?.pods.has(podUid) ? named : undefined)
      );
    };
    const inherited = new Map(reported.map((name, at) => [name, node?.mounts?.traces[at] ?? ""]));
    const hostVolumes = takeInventory(state, { names, ofPlace, before: this.#hostVolumes, inherited });
    const held = hostVolumes.filter((hostVolume) => !hostVolume.hasVanished && isHeld(hostVolume));
    const traceByName = new Map(held.map((hostVolume) => [hostVolume.volume?.uniqueName, traceOf(hostVolume)]));
    const attaches = ({ uniqueName, driver }: VolumeId): boolean =>
      names.includes(uniqueName) || desired?.attaching.has(driver) === true;
    // The Node may have lost every trace of a volume before this agent started.
    const mounted = [
      ...new Set(held.flatMap(({ volume }) => (volume && attaches(volume) ? volume.uniqueName : []))),
    ].sort();
    const traces = mounted.map((name) => traceByName.get(name) ?? "");
    const isAsked = ({ driver }: VolumeId): boolean =>
      desired !== undefined && this.#questions.drivers.includes(driver);
    const isComplete = held.every(({ volume }) => volume && (attaches(volume) || isAsked(volume)));
    const scene = { nodeName: this.#nodeName, state, hostVolumes, desired, attaches, probeErrors: this.#probeErrors };
    this.#hostVolumes = hostVolumes;
    this.#mounted = mounted;
    const drivers = [...state.dataFiles.values(), ...hostVolumes.map(({ volume }) => volume)].flatMap((one) =>
      typeof one === "object" ? one.driver : [],
    );
    this.#questions = { pvNames: unexplainedIn(state), drivers };
    return { ...scene, mounted, traces, isComplete, faults: this.#aged(faultsOf(scene)) };
  }

  /** Touches one mount of each volume, from another process. The next look has the results. */
  async probe(): Promise<void> {
    const nowMs = this.#clock.monotonicMs();
    const paths = this.#hostVolumes.flatMap(
      ({ own }) => own.find(({ place }) => place.kind !== "subpath")?.mount.path ?? [],
    );
    for (const memory of [this.#probeErrors, this.#probedAtMs]) {
      for (const path of memory.keys()) if (!paths.includes(path)) memory.delete(path);
    }
    const due = paths.filter((path) => nowMs - (this.#probedAtMs.get(path) ?? -Infinity) >= PROBE_PERIOD_MS);
    for (const path of due) this.#probedAtMs.set(path, nowMs);
    await Promise.all(
      due.map(async (path) => {
        const error = await this.#host.probe(path);
        if (error === undefined) this.#probeErrors.delete(path);
        else this.#probeErrors.set(path, error);
      }),
    );
  }

  #aged(faults: readonly MountFault[]): readonly AgedFault[] {
    const nowMs = this.#clock.monotonicMs();
    const before = this.#firstSeenMs;
    this.#firstSeenMs = new Map(faults.map(({ key }) => [key, before.get(key) ?? nowMs]));
    return faults.map((fault) => ({ ...fault, ageMs: nowMs - (before.get(fault.key) ?? nowMs) }));
  }
}

/** The names of the directories that have no `vol_data.json`, which may be PersistentVolumes'. */
function unexplainedIn({ dataFiles, mounts }: HostState): readonly string[] {
  const places = mounts.flatMap(({ path }) => placeOf(path) ?? []).filter(({ kind }) => kind !== "subpath");
  const lost = (home: string): boolean => typeof dataFiles.get(home) !== "object";
  const ofMounts = places.flatMap(({ home, specName }) => (lost(home) && specName) || []);
  const ofPods = [...dataFiles.keys()].filter((home) => home.startsWith("pods/") && lost(home));
  return [...ofMounts, ...ofPods.map((home) => home.slice(home.lastIndexOf("/") + 1))];
}
