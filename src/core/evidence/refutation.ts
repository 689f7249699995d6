// A provider's sign of life beats anyone's word that a machine is off.

import type { PowerReading, SignOfLife } from "./provider.ts";

/** An operator says that the machine is off, or only that it is out of service: rebooted or cut off will do for that. */
export type Word = "off" | "out-of-service";

interface Machine {
  /** Undefined when no provider covers it. */
  readonly machineKey: string | undefined;
  readonly power: PowerReading | undefined;
}

/** A reading that says nothing leaves an earlier sign standing, and a machine that wakes still has its mounts. */
export function signOfLife(reading: PowerReading | undefined): SignOfLife | undefined {
  switch (reading?.power) {
    case "suspended":
      return reading.mayBeOff ? undefined : "hibernated";
    case "running":
      return reading.earlierSign ?? "running";
    case "unknown":
      return reading.earlierSign;
    default:
      return undefined;
  }
}

export function refutationOf(word: Word, power: PowerReading | undefined): SignOfLife | undefined {
  const sign = signOfLife(power);
  return word === "out-of-service" && sign === "running" ? undefined : sign;
}

/** Where there is a provider to ask, a word waits for its first answer. */
export function providerAllows(word: Word, { machineKey, power }: Machine): boolean {
  return machineKey === undefined || (power !== undefined && refutationOf(word, power) === undefined);
}
