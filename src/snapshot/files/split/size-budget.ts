import { MAX_OBJECT_BYTES } from "../limits.ts";
import { tooLarge } from "../refusal.ts";

/** What a member costs beyond its text, so that a flood of tiny ones is refused as quickly as one large one. */
const MEMBER_BYTES = 256;

/** Holds a document that is read member by member to the limit for one object. */
export class SizeBudget {
  #left = MAX_OBJECT_BYTES;
  readonly #line: number;

  constructor(line: number) {
    this.#line = line;
  }

  spend(bytes: number): void {
    this.#left -= bytes + MEMBER_BYTES;
    if (this.#left < 0) throw tooLarge(this.#line);
  }
}
