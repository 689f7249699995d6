import type { CallResult, ListedVolume } from "../../controller/ports/storage.ts";
import { Code } from "../../core/attachment/calls.ts";
import type { Page } from "./protocol.ts";

type FetchPage = (token: string) => Promise<CallResult<Page>>;
type Listing = CallResult<readonly ListedVolume[]>;

/** A driver whose tokens expire this often will not do better at once. */
const MAX_RESTARTS = 3;

/** ABORTED says that the page token has expired, and what was read with it cannot be continued. */
export async function listAllPages(fetchPage: FetchPage): Promise<Listing> {
  for (let restarts = 0; ; restarts++) {
    const listing = await listOnce(fetchPage);
    if (listing.ok || listing.code !== Code.Aborted || restarts === MAX_RESTARTS) return listing;
  }
}

async function listOnce(fetchPage: FetchPage): Promise<Listing> {
  const nodesByHandle = new Map<string, readonly string[] | undefined>();
  const usedTokens = new Set<string>();
  let token = "";
  do {
    if (usedTokens.has(token)) {
      return { ok: false, code: Code.Internal, message: "the driver repeated a page token, so its listing has no end" };
    }
    usedTokens.add(token);
    const page = await fetchPage(token);
    if (!page.ok) return page;
    for (const { volume, status } of page.value.entries) {
      if (!volume?.volumeId) continue;
      // A volume can be on several pages. It may be on any node that one of them names.
      const earlier = nodesByHandle.get(volume.volumeId);
      const nodeIds = status ? [...new Set([...(earlier ?? []), ...status.publishedNodeIds])] : earlier;
      nodesByHandle.set(volume.volumeId, nodeIds);
    }
    token = page.value.nextToken;
  } while (token !== "");
  return { ok: true, value: Array.from(nodesByHandle, ([handle, nodeIds]) => ({ handle, nodeIds })) };
}
