// The steps of `mooring repair`: look, show the repairs, ask, carry them out, and say what is left.

import { ApiClient } from "../../adapters/kube/client.ts";
import { lend } from "../../adapters/kube/lend.ts";
import type { Unsettled } from "../../controller/loop/pending-repairs.ts";
import type { Environment } from "../../controller/process/options.ts";
import { UsageError } from "../../util/usage-error.ts";
import { actorOf, signedBy } from "./actor.ts";
import type { RepairFlags } from "./flags.ts";
import { GuardRun } from "./guard-run.ts";
import { KubeletSilence } from "./kubelet-silence.ts";
import { findHolds, findLeftovers, removeHold, removeReport, removeTaint } from "./leftovers.ts";
import { ProviderAnswers } from "./provider-answers.ts";
import { assertNodeExists, volumeFilter } from "./scope.ts";
import { reporter, showProposals, showStuck, type Terminal, warnOfVouching } from "./view.ts";

type World = Omit<Environment, "telemetry">;

/** Gives whether no volume in its scope stays stuck, or after a dry run would. */
export async function runRepair(flags: RepairFlags, world: World, terminal: Terminal): Promise<boolean> {
  const { api: transport, clock, random } = world;
  const client = new ApiClient({ transport, clock, random });
  if (flags.liftTaints || flags.removeReports || flags.removeHolds) return cleanUp(flags, client, terminal);

  const { nodeIsOff, freeOrphans } = flags;
  const filter = await volumeFilter(client, flags.volume);
  const node = flags.node ?? nodeIsOff;
  const concerns = (volume: string, nodeName: string): boolean =>
    filter.matches(volume) && (node ?? nodeName) === nodeName;
  const silence = nodeIsOff === undefined ? undefined : new KubeletSilence(client, clock, nodeIsOff);
  const answers = world.provider && new ProviderAnswers(world.provider);
  const failedOver = new Set<string>();
  const actor = await actorOf(client);
  const guardRun = new GuardRun(
    { actor, freeOrphans, nodeIsOff, concerns, report: reporter(terminal) },
    { ...world, api: signedBy(actor, lend(transport)), provider: answers?.provider },
  );
  try {
    if (silence) terminal.note(`Checking that the kubelet of ${nodeIsOff} is silent...`);
    const onSlow = (): void => terminal.note("Watching, to tell what is stuck from what is still moving...");
    const [{ proposals, unsettled }] = await Promise.all([guardRun.look(onSlow), silence?.establish()]);
    const isOutlived = (name: string): boolean =>
      (node ?? name) === name &&
      !proposals.some((proposal) => proposal.node === name && proposal.repair === "failover");
    const outlived = flags.volume || nodeIsOff ? [] : (await findLeftovers(client)).outlived.filter(isOutlived);
    if (outlived.length > 0 && !(await liftOutlived(outlived, flags, client, terminal))) return false;
    if (proposals.length === 0) {
      if (unsettled.length === 0) await Promise.all([filter.assertExists(), node && assertNodeExists(client, node)]);
      const stuck = await guardRun.stuckBeside([]);
      if (stuck.length > 0) terminal.say("No repair is safe to make unaided for these:");
      const nothing =
        nodeIsOff === undefined
          ? `Nothing ${outlived.length > 0 ? "else " : ""}to repair.`
          : `Nothing to repair: no volume is attached to ${nodeIsOff}.`;
      return conclude(stuck, answers, nothing, terminal);
    }
    if (nodeIsOff !== undefined) warnOfVouching(nodeIsOff, terminal);
    showProposals(proposals, terminal);
    const isGoing = await isApproved(flags, terminal);
    if (!isGoing && !flags.dryRun) return false;
    for (const { repair: kind, node: name } of isGoing ? proposals : []) {
      if (kind === "failover") failedOver.add(name);
    }
    const left = isGoing ? await guardRun.carryOut(proposals, flags.waitMs, async () => silence?.confirm()) : [];
    // The taint on an operator's word stays, but only if the run has ended without refuting that word.
    if (nodeIsOff !== undefined) failedOver.delete(nodeIsOff);
    if (left.length > 0) terminal.say("Not finished in time. Running this again carries on. Still waiting:");
    const others = left.length > 0 ? [] : await guardRun.stuckBeside(proposals);
    if (others.length > 0) terminal.say("These stay stuck:");
    return conclude([...left, ...others], answers, isGoing ? "Repaired." : undefined, terminal);
  } finally {
    await guardRun.close();
    // Kubernetes would go on forcing detaches on the taint, with nobody left to notice the machine start.
    await Promise.all([...failedOver].map((name) => removeTaint(client, name)));
  }
}

/** Lists what is stuck. If nothing is, that counts as `success` only when the provider has answered too. */
function conclude(
  stuck: readonly Unsettled[],
  answers: ProviderAnswers | undefined,
  success: string | undefined,
  terminal: Terminal,
): boolean {
  const gaps = answers?.gaps().join("; ") ?? "";
  showStuck(stuck, terminal);
  // In the wrong region every disk seems to be gone.
  if (gaps !== "" && stuck.every(({ code }) => code === "disk-gone"))
    throw new UsageError(`cannot tell; not checked: ${gaps}`);
  if (gaps !== "") terminal.say(`Not checked: ${gaps}`);
  if (stuck.length === 0 && success) terminal.say(success);
  return stuck.length === 0;
}

async function isApproved({ dryRun, yes }: RepairFlags, terminal: Terminal): Promise<boolean> {
  if (!dryRun && (yes || (await terminal.ask?.("Go ahead? [y/N] ")))) return true;
  const why = dryRun
    ? "this is a dry run"
    : terminal.ask
      ? "you said no"
      : "there is no terminal to ask on; pass --yes to go ahead";
  terminal.say(`Nothing was changed: ${why}.`);
  return false;
}

/** A drain or repair that is killed leaves its taint, on which Kubernetes would pull disks that are mounted. */
async function liftOutlived(
  names: readonly string[],
  flags: RepairFlags,
  client: ApiClient,
  terminal: Terminal,
): Promise<boolean> {
  terminal.say(`mooring's out-of-service taint would be lifted from ${names.join(", ")}, where the kubelet is back.`);
  if (!(await isApproved(flags, terminal))) return flags.dryRun;
  await liftTaints(names, client, terminal);
  return true;
}

async function liftTaints(names: readonly string[], client: ApiClient, terminal: Terminal): Promise<void> {
  for (const name of names) {
    await removeTaint(client, name);
    terminal.say(`Done: lifted it from ${name}.`);
  }
}

async function cleanUp(flags: RepairFlags, client: ApiClient, terminal: Terminal): Promise<boolean> {
  if (flags.node !== undefined) await assertNodeExists(client, flags.node);
  const { tainted, reported } = await findLeftovers(client);
  const plan = (isAsked: boolean, found: readonly string[], what: string, verb: string): readonly string[] => {
    const names = found.filter((name) => isAsked && (flags.node ?? name) === name);
    if (isAsked)
      terminal.say(names.length > 0 ? `${what} would be ${verb} from: ${names.join(", ")}` : `No node has ${what}.`);
    return names;
  };
  const taints = plan(flags.liftTaints, tainted, "mooring's out-of-service taint", "lifted");
  const reports = plan(flags.removeReports, reported, "a mount report", "removed");
  const holds = flags.removeHolds ? await findHolds(client) : [];
  const held = plan(flags.removeHolds, [...new Set(holds.map(({ nodeName }) => nodeName))], "a hold", "removed");
  if (taints.length + reports.length + held.length === 0) return true;
  if (!(await isApproved(flags, terminal))) return flags.dryRun;
  await liftTaints(taints, client, terminal);
  for (const name of reports) {
    await removeReport(client, name);
    terminal.say(`Done: removed the report of ${name}.`);
  }
  for (const name of held) {
    for (const hold of holds) if (hold.nodeName === name) await removeHold(client, hold);
    terminal.say(`Done: removed the holds on ${name}.`);
  }
  return true;
}
