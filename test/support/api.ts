import { ApiClient, type ClientParts } from "../../src/adapters/kube/client.ts";
import type { ApiRequest, ApiResponse, ApiTransport } from "../../src/adapters/kube/transport.ts";
import { directTransport } from "../../src/sim/api/direct-transport.ts";
import { ApiServer } from "../../src/sim/api/server.ts";
import { VirtualClock } from "../../src/sim/clock.ts";
import type { Log } from "../../src/util/log.ts";
import type { TestObject } from "./objects.ts";

/** Gives the answer to a request that is not to reach the server. */
export type Interception = (request: ApiRequest) => ApiResponse | undefined;

export function failure(status: number, others: Partial<ApiResponse> = {}): ApiResponse {
  return { status, body: { message: `made to fail with ${status}` }, ...others };
}

/** The in-memory API server on a virtual clock, with a record of requests and a way to fail them. */
export class TestApi {
  readonly clock = new VirtualClock();
  readonly server = new ApiServer(this.clock);
  readonly requests: ApiRequest[] = [];
  readonly warnings: string[] = [];
  readonly log: Log = {
    debug: () => undefined,
    info: () => undefined,
    warn: (_fields, message) => this.warnings.push(message),
    error: (_fields, message) => this.warnings.push(message),
  };
  intercept: Interception = () => undefined;

  put(...objects: readonly TestObject[]): void {
    for (const { resource, body } of objects) this.server.store.put(resource, body, "test");
  }

  /** Without a grace period, and whether or not they exist. */
  remove(...objects: readonly TestObject[]): void {
    for (const { resource, key } of objects) {
      const stored = this.server.store.get(resource, key);
      if (stored) this.server.store.remove(resource, stored, "test");
    }
  }

  count(verb: ApiRequest["verb"], resource: ApiRequest["resource"]): number {
    return this.requests.filter((request) => request.verb === verb && request.resource === resource).length;
  }

  transport(): ApiTransport {
    const direct = directTransport(this.server, this.clock);
    const request = (sent: ApiRequest): Promise<ApiResponse> => {
      this.requests.push(sent);
      const answer = this.intercept(sent);
      return answer ? new Promise((resolve) => this.clock.after(1, () => resolve(answer))) : direct.request(sent);
    };
    return { ...direct, request };
  }

  client(parts: Partial<ClientParts> = {}): ApiClient {
    const defaults = { clock: this.clock, random: () => 0.5, rateLimit: undefined, mayWrite: () => true };
    return new ApiClient({ ...defaults, transport: this.transport(), ...parts });
  }
}
