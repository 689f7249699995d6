import type { Tally } from "../tally.ts";
import { EXEMPTIONS, type Exemption } from "./breach.ts";

/** How many runs in 1,000 may need each exemption: a little over the measured rate, so that none can hide a new bug. */
const CAPS: Readonly<Record<Exemption, number>> = {
  "trusted-detach-answer": 24,
  "unverifiable-attachment": 26,
  "abandoned-attach": 2,
  "timer-on-running-machine": 11,
  "operator-was-wrong": 10,
  "attachment-deleted-by-hand": 11,
  "record-destroyed": 12,
  "attached-by-hand": 8,
  "attacher-overtaken": 0.1,
  "left-by-kubernetes": 0.3,
};

/** Names each exemption that more runs needed than its cap and chance, at three standard deviations, can explain. */
export function exceededCaps(tally: Tally, runs: number): string[] {
  return EXEMPTIONS.flatMap((exemption) => {
    const expected = (CAPS[exemption] * runs) / 1_000;
    const most = Math.ceil(expected + 3 * Math.sqrt(expected));
    const count = tally.of("exemptions", exemption);
    return count > most ? [`${count} of ${runs} runs needed the exemption ${exemption}; its cap allows ${most}.`] : [];
  });
}
