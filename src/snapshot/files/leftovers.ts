import { type Fields, text } from "../../core/facts/fields.ts";
import { MAKE_ONE } from "./refusal.ts";

const TABLE = "holds a table, which lacks most fields";
const ERROR = "holds an error message and no objects, so the command that wrote it failed";

/** By precedence, since a table may come with a warning. */
const SIGNS: readonly (readonly [RegExp, string])[] = [
  [/^\s*Name:\s+\S/, "holds the text of kubectl describe, which lacks most fields"],
  [/^\s*(?:NAMESPACE|NAME|LAST SEEN)(?:\s+[A-Z]|\s*$)/, TABLE],
  [
    /^(?:RESERVATIONS|VOLUMES)\t|^\|\s+Describe(?:Instances|Volumes)/,
    "holds a table of the AWS CLI; run that command again with --output json",
  ],
  [/^(?:error|ERROR|Error from server|An error occurred|Unable to connect|The connection to|E\d{4} )/, ERROR],
  [/^No resources found/, "holds no objects, since kubectl found none"],
  [/\0/, "is not text"],
];

const GCLOUD_TABLE = /^NAME\s+(?:ZONE|LOCATION)\s/;

/** Notes what a file held besides usable objects, to say why it gave none. Its content is never quoted. */
export class Leftovers {
  #rank = SIGNS.length;
  #cause: string | undefined;

  line(line: string): void {
    const start = line.slice(0, 200);
    if (start.trim() === "") return;
    const rank = SIGNS.findIndex(([sign]) => sign.test(start));
    if (rank >= 0 && rank < this.#rank) {
      this.#rank = rank;
      this.#cause = GCLOUD_TABLE.test(start)
        ? "holds a table of gcloud; run that command again with --format=json"
        : SIGNS[rank]?.[1];
    }
    this.#cause ??= "holds neither Kubernetes objects nor a cloud's listing";
  }

  document({ kind }: Fields): void {
    if (this.#rank < SIGNS.length) return;
    if (kind === "Table") this.#cause = TABLE;
    else if (kind === "Status") this.#cause = ERROR;
    else if (kind === "Config") this.#cause = "is a kubeconfig; pass it with --kubeconfig instead";
    else if (text(kind) !== "") this.#cause = "holds no nodes, pods, volumes or other objects that bear on volumes";
    else this.#cause ??= "holds neither Kubernetes objects nor a cloud's listing";
  }

  malformed(line: number): void {
    if (this.#rank >= 0) this.#cause = `has a malformed object at line ${line} and no other to read`;
    this.#rank = -1;
  }

  /** The cause and the next step, to follow the file's name. */
  explain(): string {
    const cause = this.#cause ?? "is empty, so the command that wrote it may have failed";
    return cause.includes(";") ? cause : `${cause}; ${MAKE_ONE}`;
  }
}
