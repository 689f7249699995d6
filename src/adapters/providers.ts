import type { Provider } from "../controller/ports/storage.ts";
import type { CloudName } from "../core/evidence/clouds/names.ts";
import type { Log } from "../util/log.ts";
import { systemClock } from "./clock.ts";
import { readTextFile } from "./text-file.ts";

export type ProviderSettings =
  | { readonly kind: CloudName; readonly clusterId: string }
  | {
      readonly kind: "fence-agent";
      readonly program: string;
      readonly mapFile: string | undefined;
      readonly machinesNeverSuspend: boolean;
    };

/** The caller closes it. A cloud's SDK is large, so each is imported only when it is asked for. */
export async function connectProvider(settings: ProviderSettings, log: Log): Promise<Provider> {
  const env = { clock: systemClock, random: Math.random, log };
  switch (settings.kind) {
    case "aws":
      return (await import("./aws/provider.ts")).openAws(settings.clusterId, env);
    case "gce":
      return (await import("./gce/provider.ts")).openGce(settings.clusterId, env);
    case "azure":
      return (await import("./azure/provider.ts")).openAzure(settings.clusterId, env);
    case "fence-agent": {
      const { EVERY_NODE_BY_NAME, parseMapping } = await import("./fence-agent/mapping.ts");
      const { describeAgent, openFenceAgent } = await import("./fence-agent/provider.ts");
      const { mapFile } = settings;
      const map = mapFile === undefined ? undefined : readTextFile(mapFile, "--fence-map");
      const metadata = await describeAgent(settings.program, systemClock);
      const mapping = map === undefined ? EVERY_NODE_BY_NAME : parseMapping(map, `--fence-map ${mapFile}`, metadata);
      return openFenceAgent({ ...settings, metadata, mapping }, env);
    }
  }
}
