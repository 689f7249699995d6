import { SECOND } from "../clock.ts";
import type { NodeFault } from "../story/story.ts";
import { canTellClones, cloudDriverOf } from "../world/cloud.ts";
import { needsProvider } from "../world/disk.ts";
import type { Kubelet } from "../world/kubelet.ts";
import { type Machine, OUT_OF_SERVICE } from "../world/machine.ts";
import type { World } from "../world/world.ts";

export function strikeNode(world: World, fault: NodeFault): boolean {
  const kubelet = world.kubeletAt(fault.node);
  if (!kubelet) return false;
  const undo = begin(world, kubelet, fault);
  world.afterFault?.();
  if (undo && "forMs" in fault && fault.forMs) world.later(fault.forMs, undo);
  return undo !== undefined;
}

const BOOT_MS = 8 * SECOND;
const NO_WAY_BACK = (): void => {};

/** Returns how to end the fault, or nothing if it did not apply. */
function begin(world: World, kubelet: Kubelet, fault: NodeFault): (() => void) | undefined {
  const { machine } = kubelet;
  const { api, trace } = world;
  switch (fault.do) {
    case "power-off":
      if (machine.power !== "on") return undefined;
      trace?.tell("fault", `${machine.label} loses power`);
      stop(world, kubelet, "off");
      return () => boot(world, kubelet);
    case "hang":
    case "hibernate":
      return machine.power === "on" && !machine.hibernating ? freeze(world, kubelet, fault.do) : undefined;
    case "vanish":
      if (machine.power !== "terminated") terminate(world, kubelet);
      machine.vanished = true;
      return NO_WAY_BACK;
    case "terminate":
      if (machine.power === "terminated") return undefined;
      terminate(world, kubelet);
      return NO_WAY_BACK;
    case "partition":
      partition(world, machine);
      return () => {
        if (--machine.partitions === 0) trace?.tell(machine.label, "can reach the API server again");
        kubelet.poke();
      };
    case "delete-node":
      if (!api.store.get("nodes", fault.node)) return undefined;
      api.remove("nodes", fault.node, "person");
      return () => kubelet.restart();
    case "jam-unmounts":
      trace?.tell("fault", `unmounts on ${machine.label} start to fail`);
      kubelet.jams++;
      return () => {
        kubelet.jams--;
        kubelet.poke();
      };
    case "lose-vol-data":
      if (machine.mounts.size === 0) return undefined;
      trace?.tell("fault", `the vol_data.json of each volume on ${machine.label} is emptied`);
      for (const disk of machine.mounts) if (needsProvider(disk)) kubelet.lostData.add(disk);
      return NO_WAY_BACK;
    case "restart-kubelet":
      if (machine.power !== "on" || machine.hibernating) return undefined;
      trace?.tell("person", `restarts the kubelet of ${machine.label}`);
      kubelet.restartBeforeUnstaging();
      return NO_WAY_BACK;
    case "taint-out-of-service": {
      const taints = [{ key: OUT_OF_SERVICE, value: "nodeshutdown", effect: "NoExecute" }];
      api.change("nodes", fault.node, { spec: { taints } }, "person");
      return () => api.change("nodes", fault.node, { spec: { taints: null } }, "person");
    }
    case "skew-node-clock":
      trace?.tell("fault", `${machine.label}'s clock is now wrong by ${fault.byMs} ms`);
      machine.clockSkewMs = fault.byMs;
      return NO_WAY_BACK;
    case "clone-machine":
      if (!canTellClones(world.story)) return undefined;
      if (fault.oldRunsOn) partition(world, machine);
      else terminate(world, kubelet);
      api.remove("nodes", fault.node, "person");
      trace?.tell("fault", `a clone of ${machine.label} takes its name`);
      world.addMachine(fault.node, machine.original ?? machine);
      return NO_WAY_BACK;
    case "replace-machine":
      // A provider that knows machines by name lets no two of them share one.
      if (fault.oldRunsOn && !world.story.drivers.some((driver) => driver.namesNodes)) partition(world, machine);
      else terminate(world, kubelet);
      // A Node's provider ID cannot change, so a cloud lets a Node pass only to a machine with the same one.
      if (!fault.keepNode || (cloudDriverOf(world.story) && !cloudDriverOf(world.story)?.namesNodes))
        api.remove("nodes", fault.node, "person");
      trace?.tell("fault", `a new machine takes the name ${fault.node}`);
      world.addMachine(fault.node);
      return NO_WAY_BACK;
  }
}

function boot(world: World, kubelet: Kubelet): void {
  const { machine } = kubelet;
  if (machine.power !== "off") return;
  world.trace?.tell(machine.label, "boots");
  machine.power = "booting";
  machine.startedAtMs = world.clock.monotonicMs();
  machine.firstHeardMs = undefined;
  const finish = (): void => {
    if (machine.power !== "booting") return;
    machine.power = "on";
    kubelet.restart();
  };
  // Only a reading of its power depends on how long it takes.
  if (world.story.provider || world.story.cloudController) world.later(BOOT_MS, finish);
  else finish();
}

/** The machine keeps its mounts and does nothing. */
function freeze(world: World, kubelet: Kubelet, how: "hang" | "hibernate"): () => void {
  const { machine } = kubelet;
  world.trace?.tell("fault", `${machine.label} ${how}s`);
  machine.hibernating = how === "hibernate";
  if (machine.hibernating) machine.hibernatedAtMs = world.clock.monotonicMs();
  machine.partitions++;
  kubelet.jams++;
  world.lifecycle.heartbeatsStopped(machine);
  return () => {
    world.trace?.tell(machine.label, "resumes");
    if (how === "hibernate") machine.hibernating = false;
    machine.partitions--;
    kubelet.jams--;
    kubelet.poke();
  };
}

function stop(world: World, kubelet: Kubelet, power: Machine["power"]): void {
  kubelet.machine.power = power;
  kubelet.machine.hibernating = false;
  if (kubelet.machine.hibernatedAtMs !== undefined) kubelet.machine.lostMemoryAtMs = world.clock.monotonicMs();
  kubelet.machine.hibernatedAtMs = undefined;
  kubelet.losePower();
  world.cloudController?.poke();
  world.lifecycle.heartbeatsStopped(kubelet.machine);
}

function terminate(world: World, kubelet: Kubelet): void {
  const { machine } = kubelet;
  world.trace?.tell("fault", `the machine behind ${machine.label} is deleted`);
  stop(world, kubelet, "terminated");
  for (const disk of world.volumes.disks) world.provider.pull(disk, machine);
}

function partition(world: World, machine: Machine): void {
  world.trace?.tell("fault", `${machine.label} is cut off from the API server, and runs on`);
  machine.partitions++;
  world.lifecycle.heartbeatsStopped(machine);
}
