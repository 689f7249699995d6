import type { Report } from "../../../snapshot/checks/report.ts";
import { toJson } from "../../shared/output.ts";

/** In pieces, since a large cluster's outage makes a report of a hundred megabytes. */
export function* reportAsJson({ findings, ...rest }: Report, onOneLine: boolean): Iterable<string> {
  const indent = onOneLine ? 0 : 2;
  const newLine = (depth: number): string => (onOneLine ? "" : `\n${"  ".repeat(depth)}`);
  yield toJson({ ...rest, findings: [] }, indent).replace(/\]\n?\}$/, "");
  for (const [at, finding] of findings.entries())
    yield `${at > 0 ? "," : ""}${newLine(2)}${toJson(finding, indent, "    ")}`;
  yield `${findings.length > 0 ? newLine(1) : ""}]${newLine(0)}}\n`;
}
