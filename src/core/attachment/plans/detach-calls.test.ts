import { expect, test } from "vitest";
import { apply } from "../apply.ts";
import { INITIAL_STATE } from "../state.ts";
import { hasLeft } from "./detach-calls.ts";

test("NOT_FOUND ends an attach only after a listing that overlapped none of our steps", () => {
  const failure = { call: "detach", code: 5, message: "no such machine", answered: true, streak: 1 };
  const state = { ...INITIAL_STATE, phase: { name: "never-found" }, failure, lastCall: { endedMs: 1 } };
  const facts = { attachment: { record: {} }, volume: {}, nodeView: {}, pods: [], policy: {}, surveyedAtMs: 2 };
  const listing = { beganMs: 2, endedMs: 3, read: () => ({ state: "unknown" }) };
  const driver = { abilities: { publishes: true, listsAttachments: true } };
  const hasLeftAfterListing = (inFlight) => {
    const listed = apply({ ...state, inFlight }, { type: "listed", facts, listing });
    return hasLeft({ ...facts, state: listed }, driver);
  };
  expect([hasLeftAfterListing(undefined), hasLeftAfterListing("record-error")]).toEqual([true, false]);
});
