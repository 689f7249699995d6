// What a finding says.

export interface Words {
  /** Names the cause alone, so that doctor can group volumes by it. Like `next`, it reaches Events and names no pod. */
  readonly summary: string;
  /** What shows this cause in particular, beyond the state of the volume's objects. */
  readonly evidence?: readonly string[] | undefined;
  /** What happens if nobody acts. */
  readonly next: string;
  readonly steps: readonly Step[];
  /** The tempting remedy that does harm. */
  readonly unsafe: string;
}

/** One step of a remedy, for a person to take. */
export interface Step {
  readonly text: string;
  readonly commands: readonly string[];
  /** How much of it the one-line remedy of logs and Events has. */
  readonly inBrief: "all" | "text" | "nothing";
}

type Commands = readonly (string | undefined)[];

export function step(text: string, ...given: Commands): Step {
  const commands = given.filter((command) => command !== undefined);
  // Many commands exist only for some clouds. With none to follow, the colon becomes a full stop.
  return { text: commands.length > 0 ? text : text.replace(/:$/, "."), commands, inBrief: "all" };
}

/** Its commands name pods, so Events leave them out: a reader may have no right to names in other namespaces. */
export function podStep(text: string, ...commands: Commands): Step {
  return { ...step(text, ...commands), inBrief: "text" };
}

/** A step that only the full report shows. */
export function aside(text: string, ...commands: Commands): Step {
  return { ...step(text, ...commands), inBrief: "nothing" };
}
