import { type ApiTarget, RESOURCES, type WatchEvent } from "../../adapters/kube/transport.ts";
import type { Cancel, Clock } from "../../util/clock.ts";
import { MINUTE, SECOND } from "../clock.ts";
import type { Change, KubeObject } from "./objects.ts";
import { parseSelector, type Selector } from "./selector.ts";
import { refusal } from "./status.ts";
import type { Store } from "./store.ts";

export interface WatchSink {
  event(event: WatchEvent): void;
  /** The server ended the stream. */
  closed(): void;
}

export function selectorFor({ namespace, query }: ApiTarget): Selector {
  const fieldsMatch = parseSelector(query?.fieldSelector);
  return namespace ? (object) => object.metadata.namespace === namespace && fieldsMatch(object) : fieldsMatch;
}

export function serveWatch(store: Store, clock: Clock, target: ApiTarget, sink: WatchSink): Cancel {
  const { resource, query = {} } = target;
  const matches = selectorFor(target);
  const from = Number(query.resourceVersion ?? 0);
  // After a restore, a watch hears nothing until the version that it had reached has come again.
  let reached = from;
  const forward = (change: Change): void => {
    if (change.version <= reached) return;
    reached = change.version;
    const event = change.resource === resource ? eventFor(change, matches) : undefined;
    if (event) sink.event(event);
  };

  if (from === 0) {
    for (const object of store.all(resource)) if (matches(object)) sink.event({ type: "ADDED", object });
  } else if (store.remembers(from)) {
    store.changesAfter(from).forEach(forward);
  } else {
    sink.event({ type: "ERROR", object: refusal("Expired", `too old resource version: ${from}`).body });
    sink.closed();
    return () => {};
  }

  const bookmark = (): void => {
    const metadata = { resourceVersion: String(store.version) };
    if (store.version >= reached) sink.event({ type: "BOOKMARK", object: { ...RESOURCES[resource], metadata } });
    scheduleBookmark();
  };
  // One comes every minute, and a last one just before the timeout.
  const scheduleBookmark = (): void => {
    const leftMs = endsAtMs - 2 * SECOND - clock.monotonicMs();
    if (query.allowWatchBookmarks === "true" && leftMs > 0)
      stopBookmarks = clock.after(Math.min(MINUTE, leftMs), bookmark);
  };
  const stop = (): void => {
    stopForwarding();
    stopBookmarks?.();
    stopTimeout();
  };
  const stopForwarding = store.observe(forward);
  const timeoutMs = Number(query.timeoutSeconds ?? 1_800) * SECOND;
  const endsAtMs = clock.monotonicMs() + timeoutMs;
  let stopBookmarks: Cancel | undefined;
  scheduleBookmark();
  const stopTimeout = clock.after(timeoutMs, () => {
    stop();
    sink.closed();
  });
  return stop;
}

/** An object that enters or leaves the selection looks created or deleted. */
function eventFor({ before, after, object }: Change, matches: Selector): WatchEvent | undefined {
  const matched = before !== undefined && matches(before);
  if (after && matches(after)) return { type: matched ? "MODIFIED" : "ADDED", object };
  if (!matched) return undefined;
  const { resourceVersion } = object.metadata;
  const last: KubeObject = after ? { ...before, metadata: { ...before.metadata, resourceVersion } } : object;
  return { type: "DELETED", object: last };
}
