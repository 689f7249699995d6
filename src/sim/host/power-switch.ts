import type { CallResult, PowerSwitch, Provider } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import { SECOND } from "../clock.ts";
import { strikeNode } from "../faults/nodes.ts";
import { type Machine, systemUuidOf } from "../world/machine.ts";
import type { World } from "../world/world.ts";
import type { Host } from "./host.ts";

const NO_ANSWER = { ok: false, code: Code.Unavailable, message: "no answer" } as const;

/** `targetOf` gives the machine that a key really leads to. */
export function simulatedPowerSwitch(
  process: Host,
  provider: Pick<Provider, "readPower">,
  targetOf: (key: string) => Machine | undefined,
): PowerSwitch {
  const { world, disturbances, dice } = process;
  const { story, hung, clock } = world;
  const isCloud = story.provider === "cloud";
  return {
    async inspect(key, options) {
      const machine = targetOf(key);
      const reading = (await provider.readPower([key], options)).get(key);
      if (!machine || !reading) return NO_ANSWER;
      const { nodeName, startedAtMs } = machine;
      // A person vouches only for an entry that is true.
      const isVouchedFor = hung.has(key, "vouched") && world.fenceMap.isHonest(key);
      const value = {
        ...reading,
        tagged: isCloud && !hung.has(nodeName, "untagged"),
        hazard: hung.has(nodeName, "scratch-disks") ? "a stop would erase its disks" : undefined,
        startedMs: isCloud ? clock.wallMs() - (clock.monotonicMs() - startedAtMs) : undefined,
        uuid: story.fenceGivesUuid || isVouchedFor ? systemUuidOf(machine) : undefined,
      };
      return { ok: true, value };
    },

    stop: async (key, { maySend }) => {
      const may = await maySend?.();
      return new Promise((resolve) => {
        const answer = (result: CallResult<undefined>): unknown =>
          process.deliver(dice.between(20, 2 * SECOND), () => resolve(result));
        if (!process.alive) return;
        if (!may) return void answer({ ...NO_ANSWER, isUnsent: true });
        const mishap = hung.requests++ === 0 ? story.powerOff?.mishap : undefined;
        hung.firstRequestAtMs ??= world.clock.monotonicMs();
        if (mishap === "crash-before") return process.crash(SECOND);
        const machine = targetOf(key);
        world.trace?.tell(process.name, `asks the provider to stop ${machine?.label}`);
        hung.onRequest(process, machine);
        if (mishap === "refusal") return void answer({ ok: false, code: Code.PermissionDenied, message: "refused" });
        if (!machine || mishap === "lose-request" || disturbances.isActive("provider-outage"))
          return void answer(NO_ANSWER);
        carryOut(world, machine, dice.spread(SECOND, 40 * SECOND));
        if (mishap === "crash-after") process.crash(SECOND);
        else answer(mishap === "lose-reply" ? NO_ANSWER : { ok: true, value: undefined });
      });
    },
  };
}

function carryOut(world: World, machine: Machine, takesMs: number): void {
  const { nodeName: node } = machine;
  const forMs = world.story.powerOff?.startedAfterMs;
  world.hung.stopped.set(machine, world.api.store.get("nodes", node)?.metadata.uid);
  world.tally.count("repairs", "power-off");
  world.later(takesMs, () => {
    if (world.kubeletAt(node)?.machine === machine)
      strikeNode(world, { do: "power-off", node, ...(forMs && { forMs }) });
    // Whoever starts it has taken it over.
    const forget = (): unknown => world.hung.stopped.delete(machine);
    if (forMs) world.later(forMs, forget);
  });
}
