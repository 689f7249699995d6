import type { DriverFault } from "../story/story.ts";
import { formatDuration } from "../trace.ts";
import type { World } from "../world/world.ts";
import type { Disturbances } from "./disturbances.ts";

/** Only sets the condition. The driver acts on it when a call comes. */
export function strikeDriver(world: World, disturbances: Disturbances, fault: DriverFault): boolean {
  const subject =
    fault.do === "crash-on-volume" ? fault.volume : "node" in fault ? `${fault.driver} ${fault.node}` : fault.driver;
  world.trace?.tell("fault", `${fault.do} (${subject}) for ${formatDuration(fault.forMs)}`);
  disturbances.impose(`${fault.do} ${subject}`, fault.forMs);
  return true;
}
