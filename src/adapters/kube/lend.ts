import { type ApiResponse, type ApiTransport, NO_ANSWER, type Watch } from "./transport.ts";

const CLOSED: Promise<ApiResponse> = Promise.resolve({ status: NO_ANSWER, body: { message: "closed" } });

/** Wraps a transport so that closing the wrapper ends its watches and refuses its requests, but leaves `api` open. */
export function lend(api: ApiTransport): ApiTransport {
  const watches = new Set<Watch>();
  let isClosed = false;
  return {
    server: api.server,
    request: (request) => (isClosed ? CLOSED : api.request(request)),
    watch(target, onEvent): Watch {
      if (isClosed) return { ended: CLOSED, cancel: () => undefined };
      const watch = api.watch(target, onEvent);
      watches.add(watch);
      void watch.ended.then(() => watches.delete(watch));
      return watch;
    },
    close(): void {
      isClosed = true;
      for (const watch of watches) watch.cancel();
    },
  };
}
