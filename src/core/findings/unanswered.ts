// What a provider was asked and did not say, in the same words for doctor and for repair.
import type { DiskReading, PowerReading } from "../evidence/provider.ts";

export interface Unanswered {
  readonly about: "disk" | "machine";
  /** The disk's or the machine's key. */
  readonly key: string;
  readonly why: string;
  /** Not so for a disk that is never judged, such as a root disk. */
  readonly isSerious: boolean;
}

/** `trustsOmission` says whether the provider has shown that it is looking where the cluster's disks are. */
export function unansweredDisk(
  key: string,
  reading: DiskReading,
  trustsOmission: () => boolean,
): readonly Unanswered[] {
  if (reading.state === "unknown") return [{ about: "disk", key, why: reading.detail, isSerious: !!reading.isUnread }];
  if (reading.state === "found" || trustsOmission()) return [];
  const why = "not found there; check the region and the account, and that a listing is not filtered";
  return [{ about: "disk", key, why, isSerious: true }];
}

/** For a machine that is in doubt, and whose state the rules could not settle from this reading. */
export function unansweredMachine(key: string, { power, detail }: PowerReading): Unanswered {
  const why = power === "unknown" ? detail : `${detail}, which Kubernetes does not bear out`;
  return { about: "machine", key, why: `${key}: ${why}`, isSerious: true };
}

export function coversNothing(provider: string): string {
  return `${provider} covers none of these disks and machines; check the provider's flags`;
}

/** One line for the disks and one for the machines, each with the first reason. */
export function unansweredLines(all: readonly Unanswered[]): readonly string[] {
  return (["disk", "machine"] as const).flatMap((about) => {
    const some = all.filter((one) => one.about === about);
    const first = some.find(({ isSerious }) => isSerious) ?? some[0];
    const { size } = new Set(some.map(({ key }) => key));
    return first ? `${size} ${about}${size === 1 ? "" : "s"} at the provider: ${first.why}` : [];
  });
}
