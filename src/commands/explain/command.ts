import { look } from "../../snapshot/look.ts";
import { screenOf } from "../../util/screen.ts";
import { Exit } from "../shared/exit.ts";
import type { Io } from "../shared/output.ts";
import { withSource } from "../shared/source.ts";
import { explain as explainTarget } from "./explanation.ts";
import type { ExplainFlags } from "./flags.ts";
import { parseTarget } from "./target.ts";
import { NODE_EVENTS_NAMESPACE } from "./timeline.ts";
import { explanationAsText } from "./view.ts";

export function explain(flags: ExplainFlags, io: Io, [object = "", name]: readonly string[]): Promise<number> {
  return withSource({ ...flags, alsoEventsOf: NODE_EVENTS_NAMESPACE }, io, async (source) => {
    const target = parseTarget(object, name);
    // -n only locates the object. A pod that holds its volume may be in any namespace.
    const examination = await look({ ...source, namespace: undefined });
    const explanation = explainTarget(target, source.namespace, examination);
    io.out(explanationAsText(explanation, screenOf(process.stdout, io.env)));
    return Exit.ok;
  });
}
