import fc from "fast-check";
import yaml from "js-yaml";
import { expect, test } from "vitest";
import { read, sample } from "../../../test/support/dumps/rig.ts";
import { identify, parseAttachment, parseClaim, parseNode, parsePod, parsePv } from "../../adapters/kube/parse.ts";
import { isKnown, ReadError } from "../sink.ts";

const items = yaml.load(sample("cluster-dump.yaml")).items.filter(({ kind }) => kind !== "Event");
const asYaml = (value) => yaml.dump(value, { noArrayIndent: true, quotingType: '"' });
const LIST = { apiVersion: "v1", items, kind: "List" };

/** Who wants which disk, and who holds it. */
const LINKS = {
  nodes: [parseNode, ({ attached, inUse, ready }) => [attached, inUse, ready]],
  pods: [parsePod, ({ nodeName, claims, phase }) => [nodeName, claims, phase]],
  persistentvolumeclaims: [parseClaim, ({ volumeName, bound }) => [volumeName, bound]],
  persistentvolumes: [parsePv, ({ spec, claimKey }) => [spec?.driver, spec?.handle, claimKey]],
  volumeattachments: [parseAttachment, ({ nodeName, pvName, attached }) => [nodeName, pvName, attached]],
};

test.each([
  ["a YAML list", asYaml(LIST)],
  ["YAML documents", items.map(asYaml).join("---\n")],
  ["appended YAML objects", items.map(asYaml).join("")],
  ["a JSON list", JSON.stringify(LIST, null, 4)],
])("with a line of %s broken in two, each object is as it was or counts as unread", async (_name, text) => {
  const whole = await read(text);
  const cuts = Array.from(text.matchAll(/(?<=\S)\S/g), ({ index }) => index);
  const breaks = fc.tuple(fc.constantFrom(...cuts), fc.constantFrom(0, 0, 2, 4, 6, 12));
  const property = fc.asyncProperty(fc.noBias(breaks), async ([at, indent]) => {
    const result = await read(`${text.slice(0, at)}\n${" ".repeat(indent)}${text.slice(at)}`).catch((error) => error);
    if (result instanceof Error) return void expect(result).toBeInstanceOf(ReadError);
    for (const [key, object] of Object.entries(whole.objects)) {
      const [resource] = key.split(" ");
      const [parse, links] = LINKS[resource] ?? [identify, () => []];
      const linksOf = (one) => links(parse(one, identify(one)) ?? {});
      const where = `${key}, at ${JSON.stringify(`${text.slice(at - 30, at)}|${text.slice(at, at + 20)}`)}`;
      if (key in result.objects) expect(linksOf(result.objects[key]), where).toEqual(linksOf(object));
      else expect(isKnown(result, resource, object.metadata.namespace), where).toBe(false);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 120 });
});
