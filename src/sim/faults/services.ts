import { SECOND } from "../clock.ts";
import type { Fleet } from "../host/fleet.ts";
import type { ProcessFault, ServiceFault } from "../story/story.ts";
import { formatDuration } from "../trace.ts";
import type { World } from "../world/world.ts";
import type { Disturbances } from "./disturbances.ts";

// Like every function that injects a fault, these return whether it found anything to strike.

export function strikeProcess(world: World, fleet: Fleet, fault: ProcessFault): boolean {
  const process = fleet.leader(fault.of ?? "controller");
  if (!process) return false;
  switch (fault.do) {
    case "crash":
      process.crash(fault.forMs ?? SECOND);
      return true;
    case "pause":
      process.pause(fault.forMs ?? 45 * SECOND);
      return true;
    case "restart":
      world.trace?.tell("fault", `${process.name} is told to stop`);
      process.deliver(0, () => process.running?.stop());
      world.later(30 * SECOND, () => process.crash(SECOND));
      return true;
    case "skew-clock":
      world.trace?.tell("fault", `${process.name}'s clock is now wrong by ${fault.byMs} ms`);
      process.replica.clockSkewMs = fault.byMs;
      return true;
  }
}

export function strikeService(world: World, fleet: Fleet, disturbances: Disturbances, fault: ServiceFault): boolean {
  const forMs = ("forMs" in fault && fault.forMs) || 10 * SECOND;
  const subject = "resource" in fault ? ` (${fault.resource})` : "driver" in fault ? ` (${fault.driver})` : "";
  if (fault.do === "stale-listing") {
    disturbances.spoilNextListing(fault.driver);
    return false;
  }
  world.trace?.tell("fault", `${fault.do}${subject}${"forMs" in fault ? ` for ${formatDuration(forMs)}` : ""}`);

  if (fault.do === "api-outage") {
    disturbances.impose(fault.do, forMs);
    for (const process of fleet.living()) process.link.dropWatches();
    return true;
  }
  if ("driver" in fault) {
    disturbances.impose(`${fault.do} ${fault.driver}`, forMs);
    if (fault.do !== "driver-outage") return true;
    for (const driver of fleet.living().flatMap((process) => process.drivers)) {
      if (driver.plan.name === fault.driver) driver.breakCalls();
    }
    return true;
  }

  if (!("resource" in fault)) {
    disturbances.impose(fault.do, forMs);
    return fault.do === "drop-annotations" || world.story.provider !== undefined;
  }

  const { resource, of: role = "controller" } = fault;
  const streams = fleet
    .living(role)
    .flatMap(({ link }) => [...link.streams].filter((one) => one.resource === resource));
  if (fault.do === "lag-watch") disturbances.lagWatch(role, resource, forMs);
  else if (fault.do === "silence-watch") for (const stream of streams) stream.silence();
  else for (const stream of streams) stream.drop();
  if (fault.do === "expire-watch") {
    world.later(forMs, () => world.api.store.compact());
    disturbances.impose(`expire-watch ${role} ${resource}`, forMs);
  }
  return streams.length > 0;
}
