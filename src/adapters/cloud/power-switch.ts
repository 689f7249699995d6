import type { CallResult, MaySend, PowerSwitch } from "../../controller/ports/storage.ts";
import { ALWAYS } from "../../controller/ports/storage.ts";
import type { Inspection } from "../../core/power-off/machines.ts";
import type { ReadContext } from "./caller.ts";
import type { Deadline } from "./deadline.ts";
import { WITHDRAWN } from "./native.ts";
import { DONE, type Outcome } from "./outcome.ts";

export const NOT_SENT: CallResult<never> = { ...WITHDRAWN, isUnsent: true };

interface Calls {
  inspect(machineKey: string, context: ReadContext): Promise<Outcome<Inspection>>;
  /** Gives `WITHDRAWN` if `maySend` says no. */
  stop(machineKey: string, deadline: Deadline, maySend: MaySend): Promise<Outcome<unknown>>;
}

/** Gives a cloud's two calls their deadlines. */
export function cloudPowerSwitch(lifetime: Deadline, calls: Calls): PowerSwitch {
  return {
    inspect: (key, { timeoutMs }) =>
      lifetime.within(timeoutMs, (deadline) => calls.inspect(key, { priority: "urgent", deadline })),
    async stop(key, { timeoutMs, maySend = ALWAYS }) {
      const outcome = await lifetime.within(timeoutMs, (deadline) => calls.stop(key, deadline, maySend));
      return outcome === WITHDRAWN ? NOT_SENT : outcome.ok ? DONE : outcome;
    },
  };
}
