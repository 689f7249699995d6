import { keyOf } from "../api/objects.ts";
import { SECOND } from "../clock.ts";
import { isCovered } from "../world/cloud.ts";
import { FENCE_LEASE_PREFIX, storedVerdict } from "../world/fence-map.ts";
import { isConnected, type Machine, systemUuidOf } from "../world/machine.ts";
import type { Caller } from "../world/witness.ts";
import type { Breach } from "./breach.ts";
import type { Judge } from "./judge.ts";
import type { Ledger } from "./ledger.ts";

// What the product stores of fence entries, against what the entries really said.

/** Each Node and each verdict takes one, and no story has so many of either. */
const MAX_WRITES_FOR_A_NODE = 20;
const UNBROKEN_MS = 12 * SECOND;

export function judgeFenceRecords(ledger: Ledger, judge: Judge, named: (name: string) => Caller | undefined): void {
  const { world } = ledger;
  const writes = new Map<string, number>();
  const machinesByNodeUid = new Map<string | undefined, Set<Machine>>();
  world.api.store.observe((change) => {
    if (change.resource === "nodes" && change.after) {
      const { uid } = change.after.metadata;
      machinesByNodeUid.set(uid, (machinesByNodeUid.get(uid) ?? new Set<Machine>()).add(world.machineOf(change.after)));
    }
    const { metadata } = change.object;
    if (change.resource !== "leases" || !metadata.name.startsWith(FENCE_LEASE_PREFIX)) return;
    const nodeName = metadata.name.slice(FENCE_LEASE_PREFIX.length);
    const what = `${change.by} writes ${keyOf(metadata)}`;
    writes.set(nodeName, (writes.get(nodeName) ?? 0) + 1);
    if ((writes.get(nodeName) ?? 0) > MAX_WRITES_FOR_A_NODE) judge.find("L3", `${what} again and again`);
    if (world.story.guard === "dry-run" || named(change.by)?.role === "drain")
      judge.find("S3", `${what}, which is not for it to do`);

    const stored = storedVerdict(world, nodeName);
    const machines = [...(machinesByNodeUid.get(stored?.nodeUID) ?? [])];
    if (stored?.verdict === "on-while-alive" && !machines.some((machine) => world.fenceMap.saidOn.has(machine)))
      judge.find("S2", `${what} to vouch for an entry that never said "on" of that Node`);
    if (
      stored?.verdict === "off-while-alive" &&
      !world.fenceMap.saidOffFalsely.has(nodeName) &&
      !wasTakenOverUnseen(ledger, nodeName)
    )
      judge.find("L2", `${what} to condemn an entry that never lied`);
  });
}

/** A new machine renewed the Lease so soon after one that went off that the first seemed to have run all along. */
function wasTakenOverUnseen({ world }: Ledger, nodeName: string): boolean {
  const [earlier, later] = world.machines.filter((machine) => machine.nodeName === nodeName).slice(-2);
  if (!earlier?.heartbeats || !later?.heartbeats || earlier.power === "on") return false;
  return later.heartbeats.firstMs - earlier.heartbeats.lastMs <= UNBROKEN_MS;
}

/** Whether a process with no memory may believe this machine's fence entry. */
export function hasProvenEntry(ledger: Ledger, machine: Machine): boolean {
  const { world } = ledger;
  const stored = storedVerdict(world, machine.nodeName);
  return (
    world.fenceMap.isHonest(machine.nodeName) &&
    stored?.verdict === "on-while-alive" &&
    stored.nodeUID === ledger.standing(machine)?.node.metadata.uid &&
    stored.systemUUID === systemUuidOf(machine)
  );
}

/** At rest, every live node with a sound entry has a record. */
export function fenceDebts(ledger: Ledger): Breach[] {
  const { world } = ledger;
  if (world.story.provider !== "power" || world.story.guard === "dry-run") return [];
  const isOwed = (machine: Machine): boolean =>
    isCovered(world.story, machine) &&
    isConnected(machine) &&
    world.fenceMap.isHonest(machine.nodeName) &&
    storedVerdict(world, machine.nodeName)?.verdict !== "off-while-alive" &&
    !hasProvenEntry(ledger, machine);
  return world.api.store
    .all("nodes")
    .map((node) => world.machineOf(node))
    .filter(isOwed)
    .map(({ label }) => ({ rule: "L2", text: `the sound fence entry of ${label} has no record` }));
}
