import { expect, test } from "vitest";
import { RESOURCES } from "../../adapters/kube/transport.ts";
import { diagnose } from "../../index.ts";
import { runStory } from "../../sim/runner/run-story.ts";
import { generateStory } from "../../sim/story/generate.ts";
import { SNAPSHOT_RESOURCES } from "../../snapshot/sink.ts";
import { SmallDump } from "./small-dump.ts";

const NOTHING_READ = { known: new Map(), unread: new Map(), listings: new Map(), newestMs: undefined, warnings: [] };

/** As the API server lists them. The order of a remedy's commands follows that of the pods. */
const keyOf = ({ metadata }) => `${metadata.namespace ?? ""}/${metadata.name}`;
const byKey = (one, other) => (keyOf(one) < keyOf(other) ? -1 : 1);

test("clusters after random faults give the same findings when shrunk", async () => {
  const codes = new Set();
  for (let seed = 1; seed <= 80; seed++) {
    const { api, clock } = (await runStory(generateStory(seed))).world;
    const small = new SmallDump();
    const source = SNAPSHOT_RESOURCES.flatMap((resource) =>
      api.store
        .all(resource)
        .toSorted(byKey)
        .map((object) => {
          small.object(resource, object);
          return { ...object, ...RESOURCES[resource] };
        }),
    );
    const options = { now: new Date(clock.wallMs()), complete: true };
    const { findings } = diagnose(source, options);
    const { items } = JSON.parse([...small.text(NOTHING_READ)].join(""));
    expect(diagnose(items, options).findings, `seed ${seed}`).toEqual(findings);
    for (const { code } of findings) codes.add(code);
  }
  expect(codes.size).toBeGreaterThanOrEqual(4);
});
