import { describe, expect, test } from "vitest";
import { type CrowdKind, crowd } from "../../../test/support/crowd.ts";
import type { PlacementFacts } from "../facts/placement-facts.ts";
import { decide } from "./decide.ts";
import { INITIAL_STATE } from "./state.ts";

/** How often one decision looks at a placement's volume or pods. */
function looks(kind: CrowdKind, nodes: number): number {
  let count = 0;
  const counted = <Target extends object>(target: Target): Target =>
    new Proxy(target, {
      get: (...access) => {
        count += 1;
        return Reflect.get(...access);
      },
    });
  const { facts, situation } = crowd(kind, nodes);
  const placements = facts.placements.map(
    (one): PlacementFacts => ({
      ...one,
      volume: counted(one.volume),
      nodeView: counted(one.nodeView),
      wants: counted(one.wants),
    }),
  );
  const { pendingFindings } = decide({ ...facts, placements }, () => INITIAL_STATE, situation);
  for (const pending of pendingFindings) pending.finding();
  return count;
}

describe("one volume that many nodes want", () => {
  test.each<CrowdKind>(["free", "held", "readers and a writer", "shared"])("costs linear work: %s", (kind) => {
    expect(looks(kind, 400)).toBeLessThan(5 * looks(kind, 100));
  });

  test("goes to one of them", () => {
    const { facts, situation } = crowd("free", 50);
    expect(decide(facts, () => INITIAL_STATE, situation).actions).toHaveLength(1);
  });

  test("tells every other pod who has it", () => {
    const { facts, situation } = crowd("held", 50);
    const messages = decide(facts, () => INITIAL_STATE, situation).notices.map(({ message }) => message);
    expect(messages).toEqual(
      Array(49).fill('Multi-Attach error for volume "data" Volume is already used by pod(s) db-on-node-0'),
    );
  });
});
