// How `repair` shows its proposals and their results.

import type { Unsettled } from "../../controller/loop/pending-repairs.ts";
import type { Proposal, RepairReport } from "../../controller/ports/telemetry.ts";
import { placedVolumeOf, volumeOf } from "../shared/stories.ts";

export interface Terminal {
  /** One paragraph of the result. Its lines hang under the indent or the number that it begins with. */
  say(text: string): void;
  /** It is pointed at the cluster under repair. */
  command(command: string): void;
  /** One line of progress. */
  note(line: string): void;
  /** Undefined where there is nobody to ask. */
  readonly ask: ((question: string) => Promise<boolean>) | undefined;
}

function descriptionOf({ description, volume, claim }: Proposal): string {
  return volume === "" ? description : description.replaceAll(volume, () => claim || volumeOf({ volume, claim }));
}

export function reporter(terminal: Terminal): (report: RepairReport) => void {
  const said = new Set<string>();
  return (report) => {
    const { result, error } = report;
    const description = descriptionOf(report);
    const line = result === "done" ? `Done: ${description}` : `Failed, and will be retried: ${description} ${error}`;
    if (result !== "withheld" && !said.has(line)) terminal.say(line);
    said.add(line);
  };
}

const WHAT_FOLLOWS: Readonly<Record<Proposal["repair"], string>> = {
  failover:
    "The node is tainted out of service, which evicts all its pods; those with this volume are force-deleted, and it is detached.",
  release: "The disk is then detached.",
  finish: "The VolumeAttachment goes once the disk has left.",
  orphans: "The disk is then detached.",
  phantoms: "Pods that had it mounted must be restarted afterwards.",
  hold: "Kubernetes' own controller then leaves the disk where it is.",
};

export function showProposals(proposals: readonly Proposal[], terminal: Terminal): void {
  terminal.say(proposals.length === 1 ? "1 safe repair:" : `${proposals.length} safe repairs:`);
  for (const [at, proposal] of proposals.entries()) {
    terminal.say("");
    terminal.say(`${at + 1}. ${placedVolumeOf(proposal)}`);
    terminal.say(`   ${descriptionOf(proposal)} ${WHAT_FOLLOWS[proposal.repair]}`);
  }
  terminal.say("");
}

export function showStuck(stuck: readonly Unsettled[], terminal: Terminal): void {
  if (stuck.length === 0) return;
  for (const finding of stuck) {
    terminal.say(`  ${finding.code}: ${placedVolumeOf(finding)}`);
    terminal.say(`    ${finding.summary}`);
  }
  terminal.say("To see what to do about them, run:");
  terminal.command("mooring doctor");
}

export function warnOfVouching(node: string, terminal: Terminal): void {
  terminal.say(
    `WARNING: you are vouching that the machine of ${node} is powered off, and will stay so until its volumes have left.`,
  );
  terminal.say(
    "A silent kubelet does not show that. If the machine is only cut off, or hibernated, this can destroy its data.",
  );
  terminal.say("");
}
