import type { ApiRequest, ApiTarget } from "../../adapters/kube/transport.ts";
import type { Role } from "../story/story.ts";

const READ = ["get", "list", "watch"];

/** What external-attacher's usual role allows, since `mooring attacher` runs under it unchanged. */
const ATTACHER: Readonly<Record<string, readonly string[]>> = {
  persistentvolumes: [...READ, "patch"],
  csinodes: READ,
  volumeattachments: [...READ, "patch"],
  "volumeattachments/status": ["patch"],
  secrets: ["get"],
  leases: [...READ, "create", "update", "delete"],
};

export function isPermitted(role: Role, verb: ApiRequest["verb"] | "watch", target: ApiTarget): boolean {
  if (role !== "attacher") return true;
  return ATTACHER[target.subresource ? `${target.resource}/status` : target.resource]?.includes(verb) ?? false;
}
