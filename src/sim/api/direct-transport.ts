import { type ApiResponse, type ApiTransport, NO_ANSWER } from "../../adapters/kube/transport.ts";
import type { Clock } from "../../util/clock.ts";
import type { ApiServer } from "./server.ts";

export const UNANSWERED: ApiResponse = { status: NO_ANSWER, body: { message: "no answer from the API server" } };
export const STREAM_ENDED: ApiResponse = { status: 200, body: undefined };

/** A faultless connection for tests, on which answers and watch events each take a millisecond. */
export function directTransport(server: ApiServer, clock: Clock): ApiTransport {
  const inFlight = new Set<(response: ApiResponse) => void>();
  let closed = false;

  const exchange = (begin: (end: (response: ApiResponse) => void) => void): Promise<ApiResponse> =>
    new Promise((resolve) => {
      const end = (response: ApiResponse): void => {
        inFlight.delete(end);
        resolve(response);
      };
      inFlight.add(end);
      if (closed) end(UNANSWERED);
      else begin(end);
    });

  return {
    server: "https://simulated",
    request: (request) => exchange((end) => clock.after(1, () => end(server.handle(request)))),
    watch(target, onEvent) {
      let cancel = (): void => {};
      const ended = exchange((end) => {
        const stop = server.watch(target, {
          event: (event) => clock.after(1, () => inFlight.has(end) && onEvent(event)),
          closed: () => clock.after(1, () => end(STREAM_ENDED)),
        });
        cancel = () => {
          stop();
          end(STREAM_ENDED);
        };
      });
      return { ended, cancel };
    },
    close() {
      closed = true;
      for (const end of inFlight) end(UNANSWERED);
    },
  };
}
