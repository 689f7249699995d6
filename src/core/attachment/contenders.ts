// Thousands of nodes can want one single-node volume, as through a DaemonSet. Each has all the others as contenders, so
// they share one list, and each question is put to that list once.

import { isOrphan, isRecorded } from "./holding.ts";
import type { Contenders, Placement, Question } from "./placement.ts";

/** The placements that all of one kind compete with, by key. It lasts for one decision. */
export class ContenderPool {
  readonly members: ReadonlySet<Placement>;
  readonly #answers = new WeakMap<Question, readonly Placement[]>();

  constructor(members: readonly Placement[]) {
    this.members = new Set(members.toSorted((one, other) => (one.key < other.key ? -1 : 1)));
  }

  where(question: Question): readonly Placement[] {
    const answer = this.#answers.get(question) ?? [...this.members].filter(question);
    this.#answers.set(question, answer);
    return answer;
  }
}

/** One placement's view of a pool. `counts` leaves out the few members that are no contenders of this one. */
export class ContenderView implements Contenders {
  readonly #pool: ContenderPool | undefined;
  readonly #counts: (member: Placement) => boolean;

  constructor(pool: ContenderPool | undefined, counts: (member: Placement) => boolean) {
    this.#pool = pool;
    this.#counts = counts;
  }

  find(question: Question): Placement | undefined {
    return this.#pool?.where(question).find(this.#counts);
  }

  get first(): Placement | undefined {
    const [first] = this;
    return first;
  }

  some(question: Question): boolean {
    return this.find(question) !== undefined;
  }

  filter(question: Question): readonly Placement[] {
    return this.#pool?.where(question).filter(this.#counts) ?? [];
  }

  flatMap<Value>(pick: (contender: Placement) => Value | readonly Value[]): readonly Value[] {
    return [...this].flatMap(pick);
  }

  /** For a set that changes during the decision. It walks the smaller of the two. */
  overlaps(others: ReadonlySet<Placement>): boolean {
    const members = this.#pool?.members;
    if (!members) return false;
    const [few, many] = members.size < others.size ? [members, others] : [others, members];
    for (const one of few) if (many.has(one) && this.#counts(one)) return true;
    return false;
  }

  *[Symbol.iterator](): Iterator<Placement> {
    for (const member of this.#pool?.members ?? []) if (this.#counts(member)) yield member;
  }
}

export const NO_CONTENDERS: Contenders = new ContenderView(undefined, () => false);

export function isRecordedOrOrphan(placement: Placement): boolean {
  return isRecorded(placement) || isOrphan(placement);
}
