// Puts the name of whoever runs `repair` on what it does.

import type { ApiClient } from "../../adapters/kube/client.ts";
import type { ApiTransport } from "../../adapters/kube/transport.ts";
import { fields, text } from "../../core/facts/fields.ts";

/** The API server takes a field manager of at most this many bytes, all printable. */
const MOST_CHARACTERS = 128;

/** Every user may ask who they are. Where a server does not say, the repair goes on without a name. */
export async function actorOf(client: ApiClient): Promise<string> {
  const review = { apiVersion: "authentication.k8s.io/v1", kind: "SelfSubjectReview", metadata: {} };
  const { body } = await client.sendAtOnce({ verb: "create", resource: "selfsubjectreviews", body: review });
  const user = text(fields(fields(fields(body).status).userInfo).username).replace(/[^ -~]/g, "?");
  return `mooring repair${user && ` as ${user}`}`.slice(0, MOST_CHARACTERS);
}

/** Makes `actor` the field manager of every write, so that a controller which acts on one can say who made it. */
export function signedBy(actor: string, api: ApiTransport): ApiTransport {
  return {
    ...api,
    request: (request) =>
      api.request(
        request.query?.fieldManager ? { ...request, query: { ...request.query, fieldManager: actor } } : request,
      ),
  };
}
