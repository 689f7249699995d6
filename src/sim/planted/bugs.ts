import { POWER_OFF_BUGS } from "./power-off-bugs.ts";

export interface PlantedBug {
  readonly name: string;
  /** The rule that it must be seen to break, or `S` or `L` for any of that kind. */
  readonly breaks: string;
  /** Pieces of the product's source, each of which must occur exactly once, and what takes their place. */
  readonly edits: readonly (readonly [find: string, replacement: string])[];
}

/** Each removes one safeguard. Only the test beside this file applies them, to a copy built in memory. */
export const PLANTED_BUGS: readonly PlantedBug[] = [
  ...POWER_OFF_BUGS,
  {
    name: "late-attach: detaches without waiting for an unanswered attach",
    breaks: "S4",
    edits: [["const abandonsAttach = attachMayBePending(placement);", "const abandonsAttach = false;"]],
  },
  {
    name: "restart-mid-move: start-up skips the attachments of migrated volumes",
    breaks: "L2",
    edits: [
      [
        "const source = facts.pvName === undefined",
        "if (!this.hasStarted && pv(facts.pvName)?.spec?.migrated) { this.#link(entry, false); continue; } $&",
      ],
      ["if (volume !== undefined) this.#assign(entry, volume);\n    }", "$& this.hasStarted = true;"],
    ],
  },
  {
    name: "stuck-unmount: the agent's report is not heeded",
    breaks: "S2",
    edits: [["const mounts = report && isOfBoot(report, bootId) ? report : undefined;", "const mounts = undefined;"]],
  },
  {
    name: "after a switch, a machine that died on taking a Node over speaks for the one before it",
    breaks: "S2",
    edits: [["return hasLooked && !awaitsSignOfLife(placement, node) &&", "return hasLooked &&"]],
  },
  {
    name: "after a switch, a deleted Node speaks for an earlier machine",
    breaks: "S2",
    edits: [
      ["if (wasGiven && hadOtherNodeId(placement)) return true;", ""],
      ["return node === nodeView.finalState && hasOnlyItsNodeId(placement);", "return false;"],
    ],
  },
  {
    name: "after a switch, an older pod shows that a younger Node lists its mount",
    breaks: "S2",
    edits: [["const hasMissedEntry = kubelet.restarts === 0 &&", "const hasMissedEntry = false &&"]],
  },
  {
    name: "a renewal does not void a shutdown taint",
    breaks: "S2",
    edits: [
      ["if (silenceOf(nodeView, nowMs) !== untaintedIn) return false;", ""],
      ["if (silence !== silenceOf(cluster.nodeView(nodeName), nowMs())) this.#untaintedIn.delete(nodeName);", ""],
    ],
  },
  {
    name: "a shutdown taint is believed by one who did not see it appear",
    breaks: "S2",
    edits: [["this.#untaintedIn.has(nodeName) || hasShutdownTaint(nodeView.node)", "this.#untaintedIn.has(nodeName)"]],
  },
  {
    name: "the timer also runs on a Ready node",
    breaks: "S2",
    edits: [["return node.ready ? undefined : `", "return `"]],
  },
  {
    name: "node-gone: NOT_FOUND never completes a detach",
    breaks: "L2",
    edits: [
      ['if (failure?.call !== "detach" || !failure.answered || attachMayBePending(placement))', "if (true)"],
      ["if (nodeId === undefined || !attachment.hasFinalizer) return NOTHING;", "return NOTHING;"],
    ],
  },
  {
    name: "hasty-drain: a drain waits only for in-tree volumes",
    breaks: "S6",
    edits: [
      [
        "return !hasLeft && keptBy.length === 0;",
        "return arguments[0].pv?.spec?.migrated && !hasLeft && keptBy.length === 0;",
      ],
      ["({ isEphemeral, wasHeld }) => wasHeld && !isEphemeral", "({ pv }) => pv?.spec?.migrated"],
    ],
  },
  {
    name: "a drain takes an unready node for one that is off",
    breaks: "S2",
    edits: [["isVouchedFor(nodeView.node) &&", "nodeView.node &&"]],
  },
  {
    name: "the attachments of a deleted Node are left behind",
    breaks: "L2",
    edits: [
      [
        "function planAttachment(placement: Placement, attachment: AttachmentFacts): Plan {",
        "$& if (!placement.nodeView.node) return NOTHING;",
      ],
    ],
  },
  {
    name: "only a confirmed attachment keeps other nodes out",
    breaks: "S1",
    edits: [
      ["function mayBegin(placement: Placement): boolean {", "$& return !placement.contenders.some(wasOffered);"],
      ["function mayHold(placement: Placement): boolean {", "$& return wasOffered(placement);"],
    ],
  },
  {
    name: "volumesInUse is not consulted",
    breaks: "S2",
    edits: [["return !placement.inUse && listCounts(", "return listCounts("]],
  },
  {
    name: "the entry is not withdrawn before a detach",
    breaks: "S2",
    edits: [["if (!reported || !node) return undefined;", "if (!reported || !node || ground) return undefined;"]],
  },
  {
    name: "a patch does not name the version that it was decided on",
    breaks: "S",
    edits: [["resourceVersion: object.version, ...changes", "...changes"]],
  },
  {
    name: "the timer also applies to Ceph RBD",
    breaks: "S2",
    edits: [["&& !LEAVES_WRITER_CONNECTED.some((name) => name.test(driver))", ""]],
  },
  {
    name: "mooring/ignore is ignored",
    breaks: "S3",
    edits: [["handsOff: isHandsOff(facts) ||", "handsOff: false &&"]],
  },
  {
    name: "one NOT_FOUND completes a detach",
    breaks: "S4",
    edits: [["if (!isNotFound(placement)) return false;", "return isNotFound(placement);"]],
  },
  {
    name: "a volume missing from a listing counts as detached",
    breaks: "S2",
    edits: [['reading.state === "found" ? "detached" : "unlisted"', '"detached"']],
  },
  {
    name: "a timeout wrapped in Internal counts as an answer",
    breaks: "S4",
    edits: [["if (CUT_OFF.test(error.message) || isThrottled(error))", "if (isThrottled(error))"]],
  },
  {
    name: "the attach call comes before the finalizer",
    breaks: "S5",
    edits: [
      [
        "if (!attachment.hasFinalizer || attachment.nodeId === undefined) return claim(placement, attachment, request.nodeId);",
        "",
      ],
    ],
  },
  {
    name: "a detach names the node's present ID, not the saved one",
    breaks: "S5",
    edits: [
      [
        "return placement.attachment?.nodeId ?? (isSameNode",
        "return currentNodeId(placement) ?? placement.attachment?.nodeId ?? (isSameNode",
      ],
    ],
  },
  {
    name: "a replaced machine passes for the old one",
    breaks: "S2",
    edits: [
      ["function relationOf(placement: PlacementFacts): Relation {", '$& if (placement.nodeView.node) return "same";'],
    ],
  },
  {
    name: "410 Gone does not lead to a new list",
    breaks: "L",
    edits: [["if (needsNewList(response)) this.#mustList = true;", ""]],
  },
  {
    name: "a silent watch is never noticed",
    breaks: "L",
    edits: [["if (leftMs <= 0) watch.cancel();", "if (leftMs <= 0) return;"]],
  },
  {
    name: "a deleted PersistentVolume keeps its finalizer",
    breaks: "L2",
    edits: [["const isDone = pv.deleting ||", "const isDone ="]],
  },
  {
    name: "a lasting error is written again at every retry",
    breaks: "L3",
    edits: [["cutToBytes(describeError(failure),", "cutToBytes(failure.streak + describeError(failure),"]],
  },
  {
    name: "the timer also runs on a machine that a provider covers",
    breaks: "S2",
    edits: [['machineKey !== undefined || policy.mode !== "controller"', 'policy.mode !== "controller"']],
  },
  {
    name: "the timer runs though nobody asked for it",
    breaks: "S2",
    edits: [
      ["Number.isFinite(policy.forceDetachAfterMs) &&", ""],
      [
        "mark.sinceMs + placement.policy.forceDetachAfterMs",
        "mark.sinceMs + Math.min(placement.policy.forceDetachAfterMs, 360_000)",
      ],
    ],
  },
  {
    name: "an operator's taint takes the disk of a hibernated machine",
    breaks: "S2",
    edits: [['word === "out-of-service" && sign === "running"', 'word === "out-of-service"']],
  },
  {
    name: "an operator's mark takes the disk of a machine that the provider shows running",
    breaks: "S2",
    edits: [['return word === "out-of-service" && sign', "return sign"]],
  },
  {
    name: "a drain's reading of a machine's power never lapses",
    breaks: "S2",
    edits: [["const RELAYED_VALID_MS = 4_000;", "const RELAYED_VALID_MS = 86_400_000;"]],
  },
  {
    name: "a suspended machine is taken for off",
    breaks: "S2",
    edits: [
      ['return power?.power === "stopped" || power?.power === "terminated"', '$& || power?.power === "suspended"'],
    ],
  },
  {
    name: "a step rests on a power reading of any age",
    breaks: "S2",
    edits: [["restsOnPower && !isPowerFresh(placement) &&", "false &&"]],
  },
  {
    name: "an orphan is freed from a running machine without --free-orphans",
    breaks: "S2",
    edits: [["(placement.policy.freeOrphans || isMountedNowhere(placement))", "true"]],
  },
  {
    name: "an orphan is freed as soon as it is seen twice",
    breaks: "S2",
    edits: [["const ORPHAN_AGE_MS = 120_000;", "const ORPHAN_AGE_MS = 0;"]],
  },
  {
    name: "an orphan is freed from a machine that is not ours",
    breaks: "S3",
    edits: [["return orphan.isKnown || power?.tagged === true;", "return true;"]],
  },
  {
    name: "our taint is never lifted",
    breaks: "L2",
    edits: [["if (!node?.ownTaint) return Number.POSITIVE_INFINITY;", "return Number.POSITIVE_INFINITY;"]],
  },
  {
    name: "the limit on failovers is ignored",
    breaks: "S2",
    edits: [["this.#admittedAtMs.size < this.#perMinute", "true"]],
  },
  {
    name: "a dry run makes its repairs",
    breaks: "S3",
    edits: [["!repairs.includes(repair) ||", ""]],
  },
  {
    name: "the guard does not consult the Node's lists",
    breaks: "S2",
    edits: [["node.attached.has(name) || node.inUse.has(name)", "false"]],
  },
  {
    name: "the guard leaves dangling attachments",
    breaks: "L2",
    edits: [["return policy.danglingAfterMs;", "return 1e9;"]],
  },
  {
    name: "a forced step does not read the Node first",
    breaks: "S2",
    edits: [['return isFresh ? undefined : { step: { kind: "read-node" } };', "return undefined;"]],
  },
  {
    name: "the Lease is not checked before each call",
    breaks: "S1",
    edits: [["this.#mayStillAct && this.#leadership.isSound", "this.#mayStillAct"]],
  },
  {
    name: "work begins before the first lists are complete",
    breaks: "S4",
    edits: [
      [
        "await Promise.all(this.#watches.map((watch) => watch.synced));",
        "await Promise.any(this.#watches.map((watch) => watch.synced));",
      ],
    ],
  },
  {
    name: "an unanswered attach is given up on time alone",
    breaks: "S2",
    edits: [["export function mayGiveUpAttach(placement: Placement): boolean {", "$& return true;"]],
  },
  {
    name: "the guard leaves phantoms",
    breaks: "L1",
    edits: [["if (!isPhantom(placement) || mayBeHeldElsewhere(placement))", "if (true)"]],
  },
  {
    name: "a volume that is shared for reading goes to writers too",
    breaks: "S1",
    edits: [['access === "writes" ||', "false ||"]],
  },
  {
    name: "a listing of another holder keeps no publish back",
    breaks: "S1",
    edits: [
      [
        "return orphan !== undefined && isBelieved(placement, orphan);",
        "return orphan?.fromCloud === true && isBelieved(placement, orphan);",
      ],
    ],
  },
  {
    name: "a first attach waits for no listing",
    breaks: "S1",
    edits: [["if (!placement.singleNode || driver?.abilities.isProvider) return false;", "return false;"]],
  },
  {
    name: "a restore of etcd is never noticed",
    breaks: "L",
    edits: [["if (this.#isRestored) return; this.#isRestored = true;", "return;"]],
  },
  {
    name: "a detach goes on while a restore cannot be ruled out",
    breaks: "S2",
    edits: [["if (this.#awaitsView(disk, action)) return;", ""]],
  },
  {
    name: "a fence entry is believed without having been seen on",
    breaks: "S2",
    edits: [["if (record === undefined || !isAbout(record, subject)) {", "if (record === undefined) return; $&"]],
  },
  {
    name: "a fence entry's off under a live kubelet is overlooked",
    breaks: "S2",
    edits: [['if (answer.power === "stopped") return "off-while-alive";', 'if (answer.power === "stopped") return;']],
  },
  {
    name: "fence entries are not read again when a kubelet falls silent",
    breaks: "S2",
    edits: [["nextCheckAt(audit.checkedMs, this.#silenceMs,", "nextCheckAt(audit.checkedMs, undefined,"]],
  },
  {
    name: "a fence entry's UUID is not compared",
    breaks: "S2",
    edits: [["return Boolean(one) && Boolean(other) && !isSameUuid(one, other);", "return false;"]],
  },
  {
    name: "a fence record passes to the next machine of its name",
    breaks: "S2",
    edits: [["known !== undefined && isSameRegistration(record.machine, known);", "known !== undefined;"]],
  },
  {
    name: "a reboot is taken for a fence entry's lie",
    breaks: "L2",
    edits: [["|| node.bootId !== seen.bootId) return undefined;", ") return undefined;"]],
  },
  {
    name: "a dry run stores fence records",
    breaks: "S3",
    edits: [["if (!writes || !mayCall()", "if (!mayCall()"]],
  },
  {
    name: "a clone passes for its original by its systemUUID",
    breaks: "S",
    edits: [["return isOriginal && (hasSameUuid(placement) ||", "return hasSameUuid(placement) || isOriginal && ("]],
  },
  {
    name: "a clone passes for its original until it has a node ID",
    breaks: "S",
    edits: [['return awaitsNodeId(placement) && relationOf(placement) === "reregistered";', "return false;"]],
  },
  {
    name: "a restarted kubelet is believed about what it never saw",
    breaks: "S2",
    edits: [["counted + (hasOurSpelling ? 0 : 1)", "counted"]],
  },
  {
    name: "a kubelet that started without the entry is believed once a pod runs",
    breaks: "S2",
    edits: [['isUnknownToKubelet(placement, node) ? "untracked" : "tracked"', '"tracked"']],
  },
  {
    name: "the first report of a Node that is Ready again is believed at once",
    breaks: "S2",
    edits: [["if (!node.kubelet.hasOurSpelling) return undefined;", "return undefined;"]],
  },
  {
    name: "a pod that runs through a restart does not end the doubt",
    breaks: "L2",
    edits: [["return pods.find((pod) => pod.started && !pod.deleting);", "return undefined;"]],
  },
  {
    name: "the taint takes a disk from a kubelet that renews its Lease",
    breaks: "S2",
    edits: [["isSaidToBeOff(placement) && !isRefutedByKubelet(placement)", "isSaidToBeOff(placement)"]],
  },
  {
    name: "the guard holds nothing",
    breaks: "S2",
    edits: [["if (!canHold) return false;", "return false;"]],
  },
  {
    name: "a hold lets a second VolumeAttachment be made",
    breaks: "S1",
    edits: [["const isExclusive = placement.singleNode;", "const isExclusive = false;"]],
  },
  {
    name: "a hold ends with its Node",
    breaks: "S2",
    edits: [
      [
        "if (!holdersNode(placement)?.ready) return true;",
        "if (!holdersNode(placement)?.ready) return holdersNode(placement) !== undefined;",
      ],
    ],
  },
  {
    name: "an Event from a backup passes for Kubernetes' controller at work",
    breaks: "L1",
    edits: [["(lastReportedMs(event) ?? nowMs)", "nowMs"]],
  },
  {
    name: "a mount that the agent reports is not held",
    breaks: "S2",
    edits: [["if (!isListedInUse(placement)) return nowMs;", "return undefined;"]],
  },
  {
    name: "a silent machine that no provider covers is held",
    breaks: "L2",
    edits: [["if (!holdRestsOnLease(placement)) return false;", "return true;"]],
  },
  {
    name: "the timer does not run for a deleted node that a fence map leaves out",
    breaks: "L2",
    edits: [
      [
        "if (!timerCovers(placement)) return undefined;",
        "if (!timerCovers(placement) || (placement.provider && !placement.nodeView.node)) return undefined;",
      ],
    ],
  },
  {
    name: "one NOT_FOUND completes a detach once the timer has run",
    breaks: "S4",
    edits: [
      [
        "(isRepeated && !holdersNode(placement) && hasTimerRun(placement))",
        "(!holdersNode(placement) && hasTimerRun(placement))",
      ],
      ["if (!isLastWord) return", "if (!isLastWord && !hasTimerRun(placement)) return"],
    ],
  },
  {
    name: "a cloud does not check a driver's OK, long after its outage",
    breaks: "S4",
    edits: [["if (!cloudCovers(placement)) return true; const calledMs", "return true; const calledMs"]],
  },
];
