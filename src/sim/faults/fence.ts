import type { FenceFault } from "../story/story.ts";
import type { World } from "../world/world.ts";

export function strikeFence(world: World, fault: FenceFault): boolean {
  const { fenceMap, trace, story } = world;
  if (story.provider !== "power") return false;
  const pin = (nodeName: string, to: string): boolean => {
    const machine = world.kubeletAt(to)?.machine;
    if (!machine) return false;
    trace?.tell("fault", `the fence entry of ${nodeName} leads to ${machine.label}, for good`);
    fenceMap.pinned.set(nodeName, machine);
    return true;
  };
  switch (fault.do) {
    case "misdirect-fence-entry":
      return pin(fault.node, fault.to ?? fault.node);
    case "swap-fence-entries":
      return fault.to !== undefined && pin(fault.node, fault.to) && pin(fault.to, fault.node);
    case "fence-agent-lies":
      trace?.tell("fault", `the fence agent starts to call ${fault.node} off`);
      fenceMap.lying.add(fault.node);
      if (fault.forMs) world.later(fault.forMs, () => fenceMap.lying.delete(fault.node));
      return true;
  }
}
