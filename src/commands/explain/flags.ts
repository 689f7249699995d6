import { Argument } from "commander";
import { INPUT_FLAGS, PROVIDER_FLAGS } from "../shared/flags.ts";
import type { Usage, ValuesOf } from "../shared/usage.ts";

export type ExplainFlags = ValuesOf<typeof EXPLAIN.flags>;

export const EXPLAIN = {
  name: "explain",
  description: "show the chain from pod to disk to node for one object",
  arguments: [
    new Argument("<object>", "pod/NAME, pvc/NAME, pv/NAME, node/NAME, volumeattachment/NAME or a disk's ID"),
    new Argument("[name]", "the name, if the object is only a kind"),
  ],
  flags: {
    ...INPUT_FLAGS,
    namespace: { ...INPUT_FLAGS.namespace, help: "the namespace of the pod or claim; any unless given" },
    ...PROVIDER_FLAGS,
  },
  notes: `
Examples:
  mooring explain pod/orders-0 -n shop
  mooring explain node/worker-2 -f dump.yaml
  mooring explain vol-0123456789abcdef0`,
} satisfies Usage;
