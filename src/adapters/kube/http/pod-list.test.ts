import fc from "fast-check";
import { expect, test } from "vitest";
import { listedPod, podList } from "../../../../bench/limit/pod-protobuf.ts";
import * as make from "../../../../bench/objects.ts";
import { MIGRATIONS } from "../../../core/volumes/migration.ts";
import { identify, parsePod } from "../parse.ts";
import { POD_LIST, POD_SCHEMA } from "./pod-list.ts";
import { wholeBodyReader } from "./replies.ts";

const PODS = [make.pod(1, 1, true), make.pod(2, 1, false), make.pod(3, 2, true)];
const LIST = podList({ resourceVersion: "7", continue: "more" }, PODS.map(listedPod));
const factsOf = (pod) => parsePod(pod, identify(pod));

function read(body, status = 200) {
  const reader = wholeBodyReader(status, { protobuf: POD_LIST });
  reader.push(body);
  return reader.finish();
}

test("a list gives the facts that its JSON would, and so does a server that answers in JSON", () => {
  const json = Buffer.from(JSON.stringify({ metadata: { resourceVersion: "7", continue: "more" }, items: PODS }));
  for (const { body } of [read(LIST), read(json)]) {
    expect(body.metadata).toEqual({ resourceVersion: "7", continue: "more" });
    expect(body.items.map(factsOf)).toEqual(PODS.map(factsOf));
  }
});

test("a list that is cut short anywhere is no list", () => {
  const lengths = Array.from({ length: LIST.length }, (_, length) => length);
  expect(lengths.filter((length) => !read(LIST.subarray(0, length)).problem)).toEqual([]);
});

test("another kind is no list, and damage never throws", () => {
  expect(read(Buffer.from(LIST.toString("latin1").replace("PodList", "PvcList"), "latin1")).problem).toBeDefined();
  const damage = fc.tuple(fc.nat(LIST.length - 1), fc.nat(255));
  fc.assert(
    fc.property(fc.array(damage, { maxLength: 20 }), (changes) => {
      const bytes = Buffer.from(LIST);
      for (const [at, byte] of changes) bytes[at] = byte;
      expect(Object.keys(read(bytes))).toEqual([expect.stringMatching(/^(body|problem)$/)]);
    }),
    { seed: 1 },
  );
});

/** A pod with every field of the schema, which notes each path that is asked for and that the schema lacks. */
function sample(type, path, lacking, only = undefined) {
  const all = type.fieldsArray.flatMap((field) => (field.name === "source" ? field.resolvedType.fieldsArray : [field]));
  const known = new Set(all.map(({ name }) => name));
  const given = all.filter(({ name, parent }) => parent.name !== "VolumeSource" || name === only);
  const object = Object.fromEntries(
    given.map(({ name, resolvedType, repeated }) => {
      const plain = { volumeID: "vol-1", kind: "Managed" }[name] ?? "x";
      const one = resolvedType ? sample(resolvedType, `${path}.${name}`, lacking, only) : plain;
      return [name, repeated ? [one] : one];
    }),
  );
  // So that no reader stops at the first sign that the container has run.
  if (/tate$/.test(path)) for (const state of Object.keys(object)) object[state] = undefined;
  return new Proxy(object, {
    get(target, key) {
      if (!known.has(key)) lacking.add(`${path}.${String(key)}`);
      return target[key];
    },
  });
}

test("every field that is read of a pod is decoded", () => {
  const lacking = new Set();
  for (const source of [
    "persistentVolumeClaim",
    "ephemeral",
    "iscsi",
    "fc",
    "rbd",
    "flexVolume",
    ...MIGRATIONS.keys(),
  ]) {
    const { claims, inline } = factsOf(sample(POD_SCHEMA.resolveAll().lookupType("Pod"), "pod", lacking, source));
    expect([source, claims.length + inline.length]).toEqual([source, 1]);
  }
  // These are read of PersistentVolumes too, and a pod's volume has none of them.
  const absent = [
    "volumeMode",
    "mountOptions",
    "azureFile.fsType",
    "azureFile.secretNamespace",
    "vsphereVolume.readOnly",
  ];
  expect([...lacking].sort()).toEqual(absent.map((path) => `pod.spec.volumes.${path}`).sort());
});
