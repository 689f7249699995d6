import type { Action, Story } from "../story/story.ts";
import type { Disk } from "../world/disk.ts";
import type { World } from "../world/world.ts";
import type { Exemption } from "./breach.ts";

type Need = (story: Story) => boolean;

const step =
  (...kinds: Action["do"][]): Need =>
  ({ steps }) =>
    steps.some((each) => kinds.includes(each.do));
const timer: Need = ({ forceDetachAfterMs }) => forceDetachAfterMs !== undefined;
const cloud: Need = ({ provider }) => provider === "cloud";
const switchover: Need = (story) => story.switchover !== undefined;
/** A creation that lands late leaves an object like one for which an attach was sent. */
export const delaysCreation: Need = ({ steps }) =>
  steps.some((each) => each.do === "land-late" && (each.on === "create volumeattachments" || each.on === "any"));
const falseAnswer = step("false-ok", "false-not-found", "turn-calls-away");
const operatorsWord = step("taint-out-of-service", "mark-node-off");
/** Nothing then keeps an attach from overtaking a detach that is still on its way. */
const recordDestroyed: Need = ({ steps }) => steps.some((each) => each.do === "delete-attachment" && each.strip);
const lateAttachMaySteal: Need = (story) =>
  story.drivers.some(({ secondAttach }) => secondAttach === "steal") && mayExcuse("abandoned-attach", story);

/** The lies, damage and flags without one of which an exemption excuses nothing. */
const NEEDS: Readonly<Record<Exemption, readonly Need[]>> = {
  "trusted-detach-answer": [falseAnswer],
  "unverifiable-attachment": [step("false-ok", "detach-by-hand"), lateAttachMaySteal, recordDestroyed],
  "abandoned-attach": [
    timer,
    cloud,
    // Kubernetes' own controller begins a second attach beside one that has no answer.
    switchover,
    delaysCreation,
    step("delete-pv", "delete-secret", "delete-attachment", "attach-by-hand"),
    falseAnswer,
  ],
  "timer-on-running-machine": [timer],
  "operator-was-wrong": [operatorsWord],
  "attachment-deleted-by-hand": [step("delete-attachment")],
  "record-destroyed": [step("delete-attachment")],
  "attached-by-hand": [step("attach-by-hand")],
  "attacher-overtaken": [timer, cloud, operatorsWord],
  "left-by-kubernetes": [switchover],
};

/** Damage to one volume accounts for nothing that befalls another disk. */
export function storyOfDisk({ story, volumes }: World, disk: Disk): Story {
  const concerns = (name: string): boolean => volumes.all.some((one) => one.plan.name === name && one.disk === disk);
  return { ...story, steps: story.steps.filter((each) => !("volume" in each) || concerns(each.volume)) };
}

export function mayExcuse(exemption: Exemption, story: Story): boolean {
  return NEEDS[exemption].some((need) => need(story));
}
