import { expect, test } from "vitest";
import * as make from "../../../bench/objects.ts";
import * as parse from "./parse.ts";
import { UNREAD } from "./unread.ts";

/** Notes each key that is asked for, whether or not the object has it. */
function noting(value, asked: Set<string>) {
  if (typeof value !== "object" || value === null) return value;
  return new Proxy(value, {
    get(target, key) {
      asked.add(String(key));
      return noting(target[key], asked);
    },
  });
}

const withFieldOwners = (node) => {
  const managedFields = [{ manager: "mooring", fieldsV1: { "f:status": { "f:volumesAttached": {} } } }];
  return { ...node, metadata: { ...node.metadata, managedFields } };
};

const CASES = {
  pods: [parse.parsePod, make.pod(1, 1, true)],
  nodes: [parse.parseNode, withFieldOwners(make.node(1, [1]))],
  persistentvolumes: [parse.parsePv, make.pv(1, 1)],
  persistentvolumeclaims: [parse.parseClaim, make.claim(1)],
  volumeattachments: [parse.parseAttachment, make.attachment(1, 1)],
  csinodes: [parse.parseCsiNode, make.csiNode(1)],
};

test.each(Object.entries(UNREAD))("nothing that is dropped from %s is read", (resource, keys) => {
  const [parser, object] = CASES[resource];
  const asked = new Set<string>();
  const seen = noting(object, asked);
  expect(parser(seen, parse.identify(seen))).toBeDefined();
  expect(asked).toContain("spec");
  expect(keys.filter((key) => asked.has(key))).toEqual([]);
});
