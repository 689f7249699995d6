import type { ApiClient } from "../../adapters/kube/client.ts";
import type { ApiTransport } from "../../adapters/kube/transport.ts";
import type { Provider } from "../../controller/ports/storage.ts";
import type { Clock, Random } from "../../util/clock.ts";
import type { Log } from "../../util/log.ts";
import type { Bell } from "./bell.ts";
import type { NodeEvent } from "./events.ts";
import type { DrainRequest } from "./request.ts";
import type { View } from "./watch/cluster-view.ts";

/** What the parts of one node's drain share. Their times are the clock's monotonic ones. */
export interface Context {
  readonly nodeName: string;
  /** This node and the others of the same drain. */
  readonly allNodes: readonly string[];
  readonly request: DrainRequest;
  readonly view: View;
  readonly client: ApiClient;
  readonly api: ApiTransport;
  readonly provider: Provider | undefined;
  readonly clock: Clock;
  readonly random: Random;
  readonly bell: Bell;
  /** Its warnings become events, each only once. */
  readonly log: Log;
  emit(event: NodeEvent): void;
}

export function warn({ log }: Pick<Context, "log">, message: string): void {
  log.warn({}, message);
}
