// Lays text out for a terminal. Libraries for this wrap text that already has colour in it; here colour comes last,
// after the text is escaped and measured, so that nothing from a cluster can pass for an escape sequence.
import { foldCommand } from "./fold.ts";
import { escapeControls } from "./text.ts";

export interface ScreenOptions {
  readonly width: number;
  readonly colour: boolean;
}

const CODES = { bold: "1", dim: "2", red: "1;31", green: "32", yellow: "1;33", cyan: "36" } as const;
export type Style = keyof typeof CODES;

/** For a pipe, whose text ends up in tickets and chats. A narrower window gets names and commands at this width too. */
const USUAL = 80;
const WIDEST = 110;
const NARROWEST = 20;

export function screenOf(stream: { isTTY?: boolean; columns?: number }, env: NodeJS.ProcessEnv): ScreenOptions {
  const isTerminal = stream.isTTY === true;
  const width = (isTerminal && stream.columns) || Number(env.COLUMNS) || USUAL;
  return {
    width: Math.max(NARROWEST, Math.min(WIDEST, width)),
    colour: isTerminal && !env.NO_COLOR && env.TERM !== "dumb",
  };
}

/** A word that is longer than the line stays whole, so that a name can be copied. */
export function wrap(text: string, width: number): readonly string[] {
  const lines: string[] = [];
  let line = "";
  for (const word of escapeControls(text.replace(/[\t\r\n]+/g, " ")).split(" ")) {
    if (line !== "" && line.length + 1 + word.length > width) {
      lines.push(line);
      line = word;
    } else line = line === "" ? word : `${line} ${word}`;
  }
  return [...lines, line];
}

export class Screen {
  readonly width: number;
  readonly #widest: number;
  readonly #colour: boolean;
  readonly #lines: string[] = [];

  constructor({ width, colour }: ScreenOptions) {
    this.width = width;
    this.#widest = Math.max(USUAL, width);
    this.#colour = colour;
  }

  paint(text: string, style: Style | undefined): string {
    const plain = escapeControls(text);
    return this.#colour && style && plain !== "" ? `\u001b[${CODES[style]}m${plain}\u001b[0m` : plain;
  }

  /** Its arguments must come from `paint`, which escapes them. */
  line(...painted: readonly string[]): void {
    this.#lines.push(painted.join("").trimEnd());
  }

  /** A paragraph at the left margin. */
  text(text: string, style?: Style): void {
    this.paragraph("", "", text, style);
  }

  /** It has a blank line above it. */
  heading(title: string, style: Style = "bold"): void {
    this.line();
    this.line(this.paint(title, style));
  }

  /** `lead` comes from `paint` and is as wide as `indent`, which the later lines get. */
  paragraph(lead: string, indent: string, text: string, style?: Style): void {
    for (const [at, line] of wrap(text, this.width - indent.length).entries()) {
      if (indent.length + line.length <= this.#widest) this.line(at === 0 ? lead : indent, this.paint(line, style));
      else this.#longWord(at === 0 ? lead : "", line, style);
    }
  }

  /** It can be pasted, however many lines it takes. */
  command(indent: string, command: string): void {
    for (const line of foldCommand(escapeControls(command), indent, this.#widest)) {
      const text = line.trimStart();
      this.line(line.slice(0, line.length - text.length), this.paint(text, "cyan"));
    }
  }

  /** It gives up its indent, and is cut only if it still does not fit. */
  #longWord(lead: string, word: string, style: Style | undefined): void {
    if (/[^ \u2502]/.test(lead)) this.line(lead);
    const margin = " ".repeat(Math.max(0, this.#widest - word.length));
    for (const piece of word.match(new RegExp(`.{1,${this.#widest}}`, "gu")) ?? [])
      this.line(margin, this.paint(piece, style));
  }

  toString(): string {
    return this.#lines.map((line) => `${line}\n`).join("");
  }
}

const LABEL_WIDTH = 12;
/** Below this, labels get lines of their own. */
const NARROW = 64;

/** A label and the lines beside or under it. */
export class Section {
  readonly #screen: Screen;
  readonly #indent: string;
  #lead: string;

  constructor(screen: Screen, label: string, style: Style = "dim") {
    this.#screen = screen;
    const isNarrow = screen.width < NARROW;
    this.#indent = " ".repeat(isNarrow ? 2 : LABEL_WIDTH);
    this.#lead = isNarrow ? this.#indent : `  ${screen.paint(label, style)}${this.#indent.slice(label.length + 2)}`;
    if (isNarrow) screen.line(screen.paint(label, style));
  }

  text(text: string, marker = "", style?: Style): this {
    this.#screen.paragraph(this.#lead + marker, this.#indent + " ".repeat(marker.length), text, style);
    this.#lead = this.#indent;
    return this;
  }

  command(command: string): void {
    this.#screen.command(`${this.#indent}     `, command);
  }
}
