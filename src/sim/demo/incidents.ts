import { SECOND } from "../clock.ts";
import { formatDuration } from "../trace.ts";
import { AWS, GCE } from "../world/disk.ts";
import { HASTY_DRAIN } from "./hasty-drain.ts";
import { CLUSTER, type Incident, movedWithin, onlyOnB, RUNNING_ON_A, START_MS } from "./incident.ts";
import { POWER_INCIDENTS } from "./power-incidents.ts";
import { STUCK_UNMOUNT } from "./stuck-unmount.ts";

export const INCIDENTS: readonly Incident[] = [
  {
    name: "late-attach",
    title: "a slow attach lands after its pod has gone",
    problem:
      "The caller gives up on a slow EBS attach, the pod is deleted, and then the attach lands. A detach sent " +
      "meanwhile answers OK and cancels nothing, so the disk stays on a node where nobody looks for it.",
    story: {
      ...CLUSTER,
      provider: "cloud",
      drivers: [{ name: AWS, native: true }],
      volumes: [{ name: "data", driver: AWS }],
      steps: [
        { atMs: START_MS, do: "fail-but-apply", on: "attach", forMs: 28 * SECOND },
        { atMs: START_MS, do: "run", app: "db", node: "node-a" },
        { atMs: START_MS + 3 * SECOND, do: "stop", app: "db" },
      ],
    },
    fromMs: START_MS,
    scene: 'Pod db-0 needs the EBS volume "data". mooring attaches it natively, through EC2 itself.',
    claims(ending) {
      const landedMs = ending.timeOf(/^data is now attached/);
      const freedMs = ending.timeOf(/^data is now detached/);
      return [
        {
          text: "mooring found the lost attach at EC2, followed it until it landed, and only then undid it",
          holds: ending.timeOf(/cannot reach EC2/) < landedMs && landedMs < ending.timeOf(/^asks EC2 to detach/),
        },
        {
          text: `the disk was free ${formatDuration(freedMs - landedMs)} after it landed, with no object left behind`,
          holds: freedMs - landedMs < 10 * SECOND && !ending.hasTraceOn("node-a"),
        },
      ];
    },
  },
  {
    name: "restart-mid-move",
    title: "the controller dies halfway through a move",
    problem:
      "The controller restarts while a volume is leaving its node. The volume is an in-tree one, migrated to CSI, so " +
      'start-up overlooks its VolumeAttachment, and the new node is told "exclusively attached" for ever.',
    story: {
      ...CLUSTER,
      drivers: [{ name: AWS }],
      volumes: [{ name: "data", driver: AWS, form: "in-tree" }],
      steps: [
        RUNNING_ON_A,
        { atMs: START_MS, do: "crash-before", on: "delete volumeattachments", forMs: 5 * SECOND },
        { atMs: START_MS, do: "run", app: "db", node: "node-b" },
      ],
    },
    fromMs: START_MS,
    scene: 'Pod db-0 runs on node-a with "data", an in-tree awsElasticBlockStore volume, and is moved to node-b.',
    claims: (ending) => [
      {
        text: "the new process finished the detach that the old one had begun, from the API objects alone",
        holds:
          ending.timeOf(/^withdraws data/) < ending.timeOf(/^is killed/) &&
          ending.timeOf(/^is killed/) < ending.timeOf(/^asks the driver to detach/),
      },
      movedWithin(ending, 15 * SECOND, "the move began, restart included"),
      onlyOnB(ending),
    ],
  },
  STUCK_UNMOUNT,
  {
    name: "node-gone",
    title: "a machine and its Node are deleted with a disk attached",
    problem:
      'A GCE machine is deleted, and its Node with it. Every detach then fails with "not found", is retried for ever, ' +
      "and the disk can never move.",
    story: {
      ...CLUSTER,
      provider: "cloud",
      drivers: [{ name: GCE, namesNodes: true, needsMachine: true }],
      volumes: [{ name: "data", driver: GCE }],
      steps: [
        RUNNING_ON_A,
        { atMs: START_MS, do: "vanish", node: "node-a" },
        { atMs: START_MS + 2 * SECOND, do: "delete-node", node: "node-a" },
      ],
    },
    fromMs: START_MS,
    scene: 'Pod db-0 runs on node-a with the persistent disk "data". mooring can ask GCE about machines and disks.',
    claims: (ending) => [
      {
        text: "mooring let go only on the provider's word, and needed neither the Node nor the machine to do it",
        holds: ending.timeOf(/node-a is not-found/) < ending.timeOf(/^releases data from node-a/),
      },
      movedWithin(ending, 20 * SECOND, "the machine was deleted"),
      onlyOnB(ending),
    ],
    footnote:
      "A machine that is not found could be a wrong project, so mooring also waits for two readings of the disk. " +
      "With no provider it has no proof, and waits for an operator's word.",
  },
  HASTY_DRAIN,
  ...POWER_INCIDENTS,
];
