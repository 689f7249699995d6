import type { Fields } from "../../../core/facts/fields.ts";

/** The members of a document whose elements are read one at a time: Kubernetes' and GCE's, then the AWS CLI's. */
export const LIST_KEYS: readonly string[] = ["items", "Reservations", "Volumes"];

export const UNPARSABLE = Symbol("unparsable");

/** Receives what a file holds. The calls for one list are `beginList`, then `item` or `broken`, then `endList`. */
export interface Documents {
  /** A document that was not split into items. */
  single(value: unknown, line: number): void;
  /** `key` is undefined for a bare array. `head` has the members that came before the list. */
  beginList(key: string | undefined, head: Fields): void;
  item(value: unknown, line: number): void;
  /** `envelope` has every member but the list. */
  endList(envelope: Fields): void;
  /** An item or a document that cannot be parsed. */
  broken(text: string, line: number): void;
  /** A line outside any document, such as a prompt, a warning or a row of a table. */
  otherLine(text: string): void;
  /** What has been read so far looks like Kubernetes' or a cloud's output. */
  readonly looksLikeDump: boolean;
}
