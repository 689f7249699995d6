// What an API server's response means, and how to tell a person.
import { fields, text } from "../../core/facts/fields.ts";
import { type ApiResponse, type ApiTarget, NO_ANSWER } from "./transport.ts";

export function isOk({ status }: Pick<ApiResponse, "status">): boolean {
  return status >= 200 && status < 300;
}

/** The server may have carried the request out, or may yet. */
export function isInconclusive({ status }: ApiResponse): boolean {
  return status === NO_ANSWER || status === 408 || status >= 500;
}

/** Worth another try. */
export function isTransient(response: ApiResponse): boolean {
  return isInconclusive(response) || response.status === 429;
}

/** A proxy's 404 says nothing of the object. */
export function isAbsent({ status, body }: ApiResponse): boolean {
  return status === 404 && fields(body).reason === "NotFound";
}

export function isDenied({ status }: ApiResponse): boolean {
  return status === 401 || status === 403;
}

/** A webhook or a policy chooses its own status, 401 and 403 among them, so only the message tells it from RBAC. */
function admissionIn(message: string): string | undefined {
  const webhook = /admission webhook "([^"]+)" denied the request/.exec(message)?.[1];
  const policy = /(?:ValidatingAdmissionPolicy|policy) '([^']+)'(?: with binding '[^']+')? denied request/.exec(
    message,
  )?.[1];
  return webhook ? `webhook ${webhook}` : policy && `policy ${policy}`;
}

/** One line with the cause and, where there is one, the next step. */
export function describeFailure(server: string, verb: string, target: ApiTarget, response: ApiResponse): string {
  const resource = target.subresource ? `${target.resource}/${target.subresource}` : target.resource;
  const said = text(fields(response.body).message).replace(/\s+/g, " ").trim() || `HTTP ${response.status}`;
  const admission = admissionIn(said);
  if (admission) return `cannot ${verb} ${resource}: ${said}; ask whoever runs the admission ${admission} to allow it`;
  // The authorizer names the user that it refuses. Built-in admission, such as NodeRestriction, does not.
  if (response.status === 403 && / is forbidden: (?!User )/.test(said)) return `cannot ${verb} ${resource}: ${said}`;
  switch (response.status) {
    case NO_ANSWER:
      return `cannot ${verb} ${resource}: no answer from the API server at ${server} (${said}); check its address and that it runs`;
    case 401:
      return `cannot ${verb} ${resource}: the API server at ${server} rejects our credentials (${said}); check the kubeconfig or token`;
    case 403:
      return `cannot ${verb} ${resource}: ${said}; grant "${verb}" on "${resource}" to mooring's account`;
    default:
      return `cannot ${verb} ${resource}: ${said}`;
  }
}
