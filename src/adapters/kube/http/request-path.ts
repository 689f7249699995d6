import { type ApiTarget, RESOURCES } from "../transport.ts";

/** The API server decodes a path before it splits it, so escaping cannot make these safe. */
function isUnsafe(segment: string): boolean {
  return segment === "" || segment === "." || segment === ".." || /[/\p{Cs}]/u.test(segment);
}

/** Undefined when a name would address something else: without its name, a delete is of the whole collection. */
export function requestPath(
  target: ApiTarget,
  needsName: boolean,
  extraQuery: Readonly<Record<string, string>>,
): string | undefined {
  const { resource, namespace, name, subresource } = target;
  if (needsName && name === undefined) return undefined;
  const segments = [...(namespace === undefined ? [] : ["namespaces", namespace]), resource, name, subresource].filter(
    (segment) => segment !== undefined,
  );
  if (segments.some(isUnsafe)) return undefined;
  const { apiVersion } = RESOURCES[resource];
  const root = apiVersion.includes("/") ? "apis" : "api";
  const query = new URLSearchParams({ ...target.query, ...extraQuery });
  return `/${root}/${apiVersion}/${segments.map(encodeURIComponent).join("/")}?${query}`;
}
