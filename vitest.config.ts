import { defineConfig } from "vitest/config";
import { BaseSequencer, type TestSpecification } from "vitest/node";

/** It waits out a real minute, which costs least while other files run beside it. */
const LONGEST = "test/failover/storms.test.ts";

/** These wait out Kubernetes' own timer, and run only when named. */
const SLOW = "test/slow";

class LongestFirst extends BaseSequencer {
  override async sort(files: TestSpecification[]) {
    const rank = ({ moduleId }: TestSpecification) => (moduleId.endsWith(LONGEST) ? 0 : 1);
    return (await super.sort(files)).sort((one, other) => rank(one) - rank(other));
  }
}

export default defineConfig({
  test: {
    sequence: { sequencer: LongestFirst },
    projects: [
      { test: { name: "unit", include: ["src/**/*.test.ts"], testTimeout: 60_000 } },
      {
        test: {
          name: "lab",
          include: ["test/**/*.test.ts"],
          exclude: process.argv.some((arg) => arg.includes(SLOW)) ? [] : [`${SLOW}/**`],
          globalSetup: ["test/lab/global-setup.ts"],
          // A worker keeps its control plane from one file to the next.
          isolate: false,
          // Lab tests mostly wait, so this pays even on two cores.
          maxWorkers: 4,
          sequence: { groupOrder: 1 },
          testTimeout: 240_000,
          hookTimeout: 180_000,
        },
      },
    ],
  },
});
