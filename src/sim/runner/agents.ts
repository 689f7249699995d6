import { Agent } from "../../commands/agent/agent.ts";
import { SECOND } from "../clock.ts";
import type { Fleet } from "../host/fleet.ts";
import { NodeHost } from "../host/node-host.ts";
import type { Process } from "../host/process.ts";
import type { Kubelet } from "../world/kubelet.ts";
import { isConnected } from "../world/machine.ts";
import type { World } from "../world/world.ts";

/** Keeps the real agent running on every machine that has power and a network. */
export function deployAgents(world: World, fleet: Fleet): void {
  const running = new Map<Kubelet, { readonly process: Process; readonly bootId: string }>();
  const down = new Set<Kubelet>();
  const start = (kubelet: Kubelet): void => {
    const { label, nodeName } = kubelet.machine;
    const ended = (downMs: number): void => {
      running.delete(kubelet);
      down.add(kubelet);
      world.later(downMs, () => down.delete(kubelet));
    };
    const process = fleet.host({ name: `agent ${label}`, role: "agent", drivers: [], clockSkewMs: 0, ended });
    running.set(kubelet, { process, bootId: kubelet.bootId });
    const options = { nodeName, repair: world.story.agents === "repairing" };
    void new Agent(options, {
      ...process.surroundings(),
      host: new NodeHost(world, kubelet),
      log: process.log(),
    }).run();
  };
  const cutOff = (): void => {
    for (const [{ machine, bootId }, agent] of running) {
      if (!isConnected(machine) || bootId !== agent.bootId) agent.process.exit(0);
    }
  };
  const supervise = (): void => {
    cutOff();
    for (const kubelet of world.kubelets) {
      if (isConnected(kubelet.machine) && !running.has(kubelet) && !down.has(kubelet)) start(kubelet);
    }
    world.clock.after(SECOND, supervise);
  };
  world.afterFault = cutOff;
  supervise();
}
