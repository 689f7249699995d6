import type { Parser } from "../../../adapters/kube/parse.ts";
import { fields, isFields } from "../../../core/facts/fields.ts";
import { type DetailedPv, detailedPvParser } from "../../../snapshot/collector.ts";

export type DrainPv = DetailedPv & { readonly isHostPath: boolean };

/** `isHostPath` holds for `local` volumes too, which are also a path on the machine. */
export function drainPvParser(): Parser<DrainPv> {
  const parse = detailedPvParser();
  return (object, id) => {
    const pv = parse(object, id);
    const { local, hostPath } = fields(object.spec);
    return pv && Object.assign(pv, { isHostPath: isFields(local) || isFields(hostPath) });
  };
}
