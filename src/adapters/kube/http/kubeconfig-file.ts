import { dirname, resolve } from "node:path";
import yaml, { FAILSAFE_SCHEMA, loadAll, type Type, YAMLException } from "js-yaml";
import { type Fields, isFields } from "../../../core/facts/fields.ts";
import { UsageError } from "../../../util/usage-error.ts";
import { readTextFile } from "../../text-file.ts";

/** One mapping of a kubeconfig. A value of the wrong type is refused by its key and never quoted. */
export class Section {
  readonly fields: Fields;
  /** Such as `user "admin" in /home/me/.kube/config`. */
  readonly label: string;
  readonly file: string;

  constructor(fields: Fields, label: string, file: string) {
    this.fields = fields;
    this.label = label;
    this.file = file;
  }

  refuse(problem: string): never {
    throw new UsageError(`${this.label}: ${problem}`);
  }

  text(key: string): string | undefined {
    const value = this.fields[key] ?? "";
    if (typeof value === "object") this.refuse(`${key} must be text`);
    return String(value) || undefined;
  }

  /** Relative paths start at the kubeconfig's own folder. */
  path(key: string): string | undefined {
    const path = this.text(key);
    return path && resolve(dirname(this.file), path);
  }

  /** kubectl reads YAML 1.1, in which yes and no are booleans too. */
  flag(key: string): boolean {
    const word = this.text(key) ?? "false";
    if (!/^(true|yes|on|y|false|no|off|n)$/i.test(word)) this.refuse(`${key} must be true or false`);
    return /^(true|yes|on|y)$/i.test(word);
  }

  texts(key: string): string[] {
    return this.#list(key).map((item) => (isFields(item) ? this.refuse(`${key} must list text`) : String(item ?? "")));
  }

  section(key: string, label: string = this.label): Section | undefined {
    const value = this.fields[key] ?? undefined;
    if (value === undefined) return undefined;
    return isFields(value) ? new Section(value, label, this.file) : this.refuse(`${key} must be a mapping`);
  }

  sections(key: string): Section[] {
    return this.#list(key).map((item) =>
      isFields(item) ? new Section(item, this.label, this.file) : this.refuse(`${key} must list mappings`),
    );
  }

  /** The entries of `clusters`, `users` or `contexts`, by name. */
  named(kind: "cluster" | "user" | "context"): Map<string, Section> {
    const entries = new Map<string, Section>();
    for (const entry of this.sections(`${kind}s`)) {
      const name = entry.text("name") ?? "";
      if (entries.has(name)) this.refuse(`two ${kind}s are named "${name}"; remove one`);
      const label = `${kind} "${name}" in ${this.file}`;
      entries.set(name, entry.section(kind, label) ?? new Section({}, label, this.file));
    }
    return entries;
  }

  #list(key: string): readonly unknown[] {
    const value = this.fields[key] ?? [];
    return Array.isArray(value) ? value : this.refuse(`${key} must be a list`);
  }
}

// The package exports its types, but its declarations leave them out.
const { types } = yaml as unknown as { types: Record<"null" | "merge", Type> };
/** Every scalar stays text, so that a name or token such as 007 or 1e5 is not read as a number. */
const SCHEMA = FAILSAFE_SCHEMA.extend({ implicit: [types.null, types.merge] });

/** Pasting from a page or a chat leaves faults that are hard to see. */
function adviceFor(text: string): string {
  if (/^```/m.test(text)) return "remove the ``` lines around it";
  if (/^ *\t/m.test(text)) return "indent with spaces, not tabs";
  if (text.includes("\u00a0")) return "replace the no-break spaces in it with plain ones";
  return "check the indentation, quotes and repeated keys there";
}

export function readKubeconfigFile(file: string): Section {
  const label = `kubeconfig ${file}`;
  const text = readTextFile(file, "kubeconfig");
  let document: unknown;
  try {
    // Like kubectl, it takes the first document of several.
    document = loadAll(text, null, { schema: SCHEMA }).find((each) => each !== null) ?? {};
  } catch (error) {
    // The parser's message quotes the lines around the fault, and even its reason can quote a token.
    const mark = error instanceof YAMLException ? error.mark : undefined;
    const place = mark ? ` at line ${mark.line + 1}, column ${mark.column + 1}` : "";
    throw new UsageError(`${label} is not valid YAML${place}; ${adviceFor(text)}`);
  }
  if (!isFields(document)) {
    throw new UsageError(`${file} is not a kubeconfig; name a file with clusters, users and contexts`);
  }
  if ((document.kind ?? "Config") !== "Config") {
    throw new UsageError(`${file} is not a kubeconfig, as its kind is not Config; correct that or name another file`);
  }
  return new Section(document, label, file);
}
