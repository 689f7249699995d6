// Doctor may know more than a guard, but on the same facts both give the same code and remedy.

import { expect, test } from "vitest";
import { record, waiter } from "../../../test/support/doctor/objects.ts";
import { examined } from "../../../test/support/doctor/run.ts";
import { SCENES } from "../../../test/support/doctor/scenes.ts";
import {
  attachment,
  csiNode,
  holder,
  node,
  nodeLease,
  pod,
  pv,
  REGISTERED_AGAIN,
  START_MS,
  sha256,
  uniqueName,
  withBasics,
} from "../../../test/support/objects.ts";
import { mirrorInto } from "../../adapters/kube/mirrors.ts";
import { CONTROLLER_DEFAULTS, GUARD_DEFAULTS } from "../../controller/process/options.ts";
import { checkPlacement } from "../../snapshot/checks/placements.ts";
import { decide } from "../attachment/decide.ts";
import { INITIAL_STATE } from "../attachment/state.ts";
import { Cluster } from "../facts/cluster.ts";
import { gather } from "../facts/gather.ts";
import { CATALOGUE } from "./catalogue.ts";
import { inOneLine } from "./pending.ts";

const SEEDS = 1_500;
const ERRORS = [
  undefined,
  undefined,
  "rpc error: code = Internal desc = boom",
  "rpc error: code = NotFound desc = no such instance",
  "RequestLimitExceeded",
  "VolumeInUse",
  "InvalidVolume.NotFound",
  "InvalidVolume.ZoneMismatch",
  "AttachmentLimitExceeded",
  "CSINode node-a does not contain driver ebs.csi.aws.com",
];

/** One disk, and any state of each object on two nodes. */
function randomCluster(seed) {
  let draws = 0;
  const pick = (...choices) => choices[Number.parseInt(sha256(`${seed} ${draws++}`).slice(0, 6), 16) % choices.length];
  const onNode = (name) => {
    const lists = { attached: pick([], [uniqueName()]), inUse: pick([], [uniqueName()]) };
    const state = {
      ready: pick(true, true, true, false),
      taint: pick(undefined, undefined, undefined, "nodeshutdown"),
    };
    const anew = pick({}, {}, {}, { metadata: REGISTERED_AGAIN });
    const errors = { attachError: pick(...ERRORS), detachError: pick(...ERRORS) };
    const stage = pick({}, {}, { attached: false }, { attached: false, unclaimed: true }, { deletedMinutesAgo: 10 });
    const gone = name === "node-a" && pick(true, false, false, false, false);
    return [
      ...(gone ? [] : [node(name, { ...lists, ...state, ...anew })]),
      ...(state.ready && !gone ? [nodeLease(name)] : []),
      pick(csiNode(name), csiNode(name), csiNode(name), csiNode(name, "i-new"), csiNode(name, "i", "other.example")),
      ...pick([], [record(name, { ...stage, ...errors })], [record(name, { ...stage, ...errors })]),
      ...pick([], [], [pod(name)], [waiter(name)], [pod(name, { deleting: true })]),
    ];
  };
  const modes = pick(["ReadWriteOnce"], ["ReadWriteOnce"], ["ReadWriteMany"], ["ReadWriteOnce", "ReadOnlyMany"]);
  return [pv({ modes }), ...onNode("node-a"), ...onNode("node-b")];
}

/** What a running mooring that has just listed these objects would report if nothing changed. */
function watched(objects, policy) {
  const cluster = new Cluster(sha256);
  const ignore = () => {};
  const mirrors = mirrorInto(cluster, { nowMs: () => START_MS, changed: ignore, heard: ignore, nodeChanged: ignore });
  for (const { resource, body } of withBasics(objects)) mirrors[resource]?.watched("ADDED", body);
  for (const { key } of cluster.nodes())
    cluster.noteLeaseRead(key, { askedMs: START_MS, answeredMs: START_MS, isDenied: false });
  const situation = { nowMs: START_MS, policy, drivers: new Map() };
  return cluster
    .takeTouched()
    .flatMap((disk) => decide(gather(cluster, disk), () => INITIAL_STATE, situation).pendingFindings);
}

test("doctor and the guard give each placement the same code and remedy", async () => {
  const codes = new Set();
  for (let seed = 1; seed <= SEEDS; seed++) {
    const objects = randomCluster(seed);
    const { lookup } = await examined(objects);
    const byGuard = new Map(watched(objects, GUARD_DEFAULTS).map((one) => [one.key, one.finding()]));
    for (const { placements, pvs } of lookup.snapshot.disks.map((disk) => lookup.placementsOf(disk))) {
      for (const placement of placements) {
        const byDoctor = checkPlacement(placement, pvs, lookup);
        const guards = byGuard.get(placement.key);
        const where = `seed ${seed}, ${placement.nodeName}`;
        // A guard raises no alert on a mere suspicion about a volume that waits for nothing.
        if (byDoctor?.suspected && !byDoctor.wait) continue;
        // Only doctor sees whether the driver's other VolumeAttachments are answered.
        const codeOf = (found) => (found?.code === "attacher-down" ? "unanswered" : found?.code);
        if (byDoctor?.code !== guards?.code && [byDoctor, guards].map(codeOf).includes("unanswered")) {
          expect([byDoctor.error, `${byDoctor.code} ${guards.code}`], where).toEqual([
            undefined,
            expect.stringMatching(/stuck-..tach/),
          ]);
          continue;
        }
        expect(guards?.code, where).toBe(byDoctor?.code);
        if (!byDoctor) continue;
        const steps = inOneLine(CATALOGUE[byDoctor.code].words(byDoctor).steps);
        expect(guards.remedy.slice(-steps.length), where).toBe(steps);
        codes.add(guards.code);
      }
    }
  }
  expect(codes.size).toBeGreaterThanOrEqual(17);
});

test.each([GUARD_DEFAULTS, CONTROLLER_DEFAULTS])(
  "what a $mode tells a pod names no pod, and fits an Event",
  (policy) => {
    const scenes = Object.values(SCENES).flatMap(({ failing }) => Object.values(failing));
    const wordy = [waiter("node-b"), attachment("node-b", { attached: false, attachError: "x".repeat(5_000) })];
    const random = Array.from({ length: 300 }, (_, seed) => randomCluster(seed));
    const findings = [...scenes, wordy, ...random].flatMap((objects) => watched(objects, policy));
    expect(findings.length).toBeGreaterThan(300);
    for (const { code, summary, remedy } of findings.map((one) => one.finding())) {
      const message = `${code}: ${summary} ${remedy}`;
      expect(message).not.toMatch(/db-on-|undefined|NaN|Infinity/);
      expect(Buffer.byteLength(message)).toBeLessThanOrEqual(2_048);
    }
  },
);

test("a guard raises no alert for a driver that has changed its IDs under running pods", async () => {
  const objects = [holder(), record("node-a"), pod("node-a"), csiNode("node-a", "i-renamed")];
  expect((await examined(objects)).problems).toMatchObject([{ code: "node-replaced", suspected: true }]);
  expect(watched(objects, GUARD_DEFAULTS)).toEqual([]);
});
