// Puts a cluster, given as data, before `decide`, and tells what it would do.

import { type Mirrors, mirrorInto } from "../../src/adapters/kube/mirrors.ts";
import { CONTROLLER_DEFAULTS } from "../../src/controller/process/options.ts";
import { type Action, decide } from "../../src/core/attachment/decide.ts";
import type { Policy, ProviderView, ServedDriver } from "../../src/core/attachment/placement.ts";
import { type AttachmentState, INITIAL_STATE, type Readings } from "../../src/core/attachment/state.ts";
import type { Power } from "../../src/core/evidence/provider.ts";
import { Cluster } from "../../src/core/facts/cluster.ts";
import { gather } from "../../src/core/facts/gather.ts";
import { kubeletMarkChanges } from "../../src/core/facts/kubelet-run.ts";
import { recordChanges } from "../../src/core/facts/records.ts";
import { mergePatch } from "../../src/sim/api/json.ts";
import { DRIVER, START_MS, sha256, type TestObject, withBasics } from "./objects.ts";

export interface Scene {
  readonly objects: readonly TestObject[];
  /** Nodes as their DELETED events showed them, oldest first. */
  readonly deleted?: readonly TestObject[];
  /** By node name. */
  readonly states?: Readonly<Record<string, Partial<AttachmentState>>>;
  readonly policy?: Partial<Policy>;
  /** The driver has an attacher of its own. */
  readonly external?: boolean;
  /** What a provider says of node-a's machine. All others run. */
  readonly power?: Power;
  readonly powerAgeMs?: number;
  /** The provider is another driver's cloud, whose keys say where to look, and has missed the machine this long. */
  readonly missingForMs?: number;
  readonly tagged?: boolean;
  readonly canHold?: boolean;
  readonly byFenceAgent?: boolean;
  readonly failoverOpensInMs?: number;
  /** Since the last renewal of any kubelet's Lease. */
  readonly silentMs?: number;
  /** The scene is decided again after this long. */
  readonly afterMs?: number;
}

/** Readings of the disk that have agreed for this long, up to the start. */
export function readings(shows: Readings["shows"], spanMs: number, others: Partial<Readings> = {}): Readings {
  const times = { firstEndedMs: START_MS - spanMs, lastBeganMs: START_MS };
  return { shows, fromCloud: true, pending: false, stage: "attached", elsewhere: [], ...times, ...others };
}

const SERVED: ServedDriver = {
  reachable: true,
  abilities: { publishes: true, publishesReadOnly: false, singleNodeMultiWriter: false, listsAttachments: false },
};

/**
 * The steps, as "kind node (ground)". Reads, annotations and withdrawals are carried out, and only the last of these
 * are told. Any other step ends the play.
 */
export function play(scene: Scene): readonly string[] {
  const stage = new Stage(scene);
  const steps = stage.play(START_MS);
  if (scene.afterMs === undefined) return steps;
  if (steps.some((step) => !step.startsWith("withdraw"))) return steps.map((step) => `at once: ${step}`);
  return [...steps, ...stage.play(START_MS + scene.afterMs)];
}

class Stage {
  readonly #scene: Scene;
  readonly #cluster = new Cluster(sha256);
  readonly #mirrors: Mirrors;
  readonly #objects = new Map<string, TestObject>();
  readonly #disks = new Set<string>();
  readonly #waitReasons = new Map<string, AttachmentState["waitReason"]>();
  readonly #lastSteps = new Map<string, AttachmentState["lastStep"]>();
  readonly #fenced = new Set<string>();
  #version = 1;

  constructor(scene: Scene) {
    const ignore = (): void => undefined;
    this.#scene = scene;
    this.#mirrors = mirrorInto(this.#cluster, {
      selectsNode: scene.policy?.selectsNode,
      nowMs: () => START_MS - (scene.silentMs ?? 60_000),
      changed: ignore,
      heard: ignore,
      nodeChanged: ignore,
    });
    const objects = withBasics(scene.objects);
    for (const object of objects) if (object.resource !== "nodes") this.#send("ADDED", object);
    for (const type of ["ADDED", "DELETED"]) for (const object of scene.deleted ?? []) this.#send(type, object);
    for (const object of objects) if (object.resource === "nodes") this.#send("ADDED", object);
  }

  play(nowMs: number): readonly string[] {
    const told: string[] = [];
    for (let round = 0; round < 20; round += 1) {
      for (const disk of this.#cluster.takeTouched()) this.#disks.add(disk);
      const actions = [...this.#disks].flatMap((disk) => this.#decide(disk, nowMs));
      const carriedOut = actions.filter((action) => this.#carryOut(action, nowMs));
      const toTell = carriedOut.length === 0 ? actions : carriedOut.filter(({ step }) => step.kind === "withdraw");
      told.push(...toTell.map(describe));
      if (carriedOut.length === 0) return told;
    }
    throw new Error(`the decisions never settle, after: ${told.join(", ")}`);
  }

  #decide(disk: string, nowMs: number): readonly Action[] {
    const { states = {}, policy, external } = this.#scene;

    const [volume] = this.#cluster.pvsByDisk.get(disk).flatMap(({ spec }) => spec?.id ?? []);
    const orphans = Object.keys(states).flatMap((nodeName) =>
      volume && states[nodeName]?.orphan ? [{ key: `${nodeName} ${volume.uniqueName}`, volume, nodeName }] : [],
    );
    const facts = gather(this.#cluster, disk, orphans);
    const served =
      external || policy?.mode === "guard" ? [] : facts.placements.map((placement) => placement.volume.driver);
    const stateOf = (key: string): AttachmentState => ({
      ...INITIAL_STATE,
      waitReason: this.#waitReasons.get(key),
      hasWriteBarrier: this.#fenced.has(key),
      lastStep: this.#lastSteps.get(key),
      podsReadMs: nowMs,
      ...states[key.split(" ")[0] ?? ""],
    });
    const { actions, waitReasons } = decide(facts, stateOf, {
      nowMs,
      policy: { ...CONTROLLER_DEFAULTS, ...policy },
      drivers: new Map(served.map((driver) => [driver, SERVED])),
      awaitsDriver: false,
      provider: providerOf(this.#scene, nowMs),
      surveyedAtMs: undefined,
      vettedAtMs: nowMs,
      canHold: this.#scene.canHold,
    });
    for (const [key, name] of waitReasons) {
      if (this.#waitReasons.get(key)?.name !== name) this.#waitReasons.set(key, { name, sinceMs: nowMs });
    }
    return actions;
  }

  #carryOut({ key, placement, step }: Action, nowMs: number): boolean {
    if (step.kind === "read-node") this.#cluster.noteNodeRead(placement?.nodeName ?? "", nowMs);
    else if (step.kind === "read-lease")
      this.#cluster.noteLeaseRead(placement?.nodeName ?? "", { askedMs: nowMs, answeredMs: nowMs, isDenied: false });
    else if (step.kind === "mark-kubelet") {
      this.#patch(`nodes ${step.node.key}`, { metadata: { annotations: kubeletMarkChanges(step.node.kubelet, []) } });
    } else if (step.kind === "read-csinode") {
      if (placement?.nodeView.node) this.#cluster.noteCsiNodeRead(placement.nodeView.node);
    } else if (step.kind === "fence-node") this.#patch(`nodes ${step.node.key}`, {});
    else if (step.kind === "record") {
      this.#fenced.add(key);
      this.#patch(`volumeattachments ${step.attachment.key}`, {
        metadata: { annotations: recordChanges(step.changes) },
      });
    } else if (step.kind === "withdraw") {
      const others = [...(placement?.nodeView.node?.attached.keys() ?? [])].filter(
        (name) => name !== placement?.volume.uniqueName,
      );
      this.#patch(`nodes ${step.node.key}`, { status: { volumesAttached: others.map((name) => ({ name })) } });
    } else return false;
    this.#lastSteps.set(key, step.kind);
    return true;
  }

  #patch(key: string, patch: unknown): void {
    const object = this.#objects.get(key);
    if (object) this.#send("MODIFIED", { ...object, body: mergePatch(object.body, patch) as TestObject["body"] });
  }

  #send(type: string, object: TestObject): void {
    const metadata = { ...object.body.metadata, resourceVersion: String(++this.#version) };
    this.#objects.set(`${object.resource} ${object.key}`, object);
    this.#mirrors[object.resource as keyof Mirrors].watched(type, { ...object.body, metadata });
  }
}

function providerOf(scene: Scene, nowMs: number): ProviderView | undefined {
  const { power, powerAgeMs = 0, tagged = false, byFenceAgent, failoverOpensInMs = 0 } = scene;
  if (power === undefined) return undefined;
  return {
    coverage:
      scene.missingForMs !== undefined
        ? { driver: "other.example", hasFullKeys: true, machineKey: ({ nodeName }) => `i-${nodeName}` }
        : byFenceAgent
          ? { driver: undefined, machineKey: ({ nodeName }) => `i-${nodeName}` }
          : { driver: DRIVER, machineKey: (clues) => clues.nodeId || /^cloud:\/\/(.+)/.exec(clues.providerId)?.[1] },
    watchingSinceMs: START_MS - 3_600_000,
    failoverOpensAt: () => START_MS + failoverOpensInMs,
    power: (key) => ({
      power: key === "i-node-a" ? power : "running",
      detail: "",
      tagged,
      atMs: nowMs - powerAgeMs,
      missingSinceMs: nowMs - (scene.missingForMs ?? 0),
      watchedSinceMs: START_MS - 60_000,
      crossCheckedMs: key === "i-node-a" && ["stopped", "terminated", "not-found"].includes(power) ? nowMs : undefined,
    }),
  };
}

function describe({ placement, step }: Action): string {
  const target = "request" in step ? step.request.nodeId : (placement?.nodeName ?? "pv");
  return `${step.kind} ${target}${"ground" in step && step.ground ? ` (${step.ground})` : ""}`;
}
