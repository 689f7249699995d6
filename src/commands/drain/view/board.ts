// A drain on a terminal: where each volume is now, and afterwards what each pod's move cost.

import { Screen, type ScreenOptions, type Style } from "../../../util/screen.ts";
import { escapeControls } from "../../../util/text.ts";
import type { DrainEvent, DrainResult, DrainVolume, VolumePhase } from "../api.ts";
import { volumeLabel } from "./lines.ts";

interface Row {
  readonly label: string;
  readonly phases: { readonly phase: VolumePhase; readonly atMs: number }[];
}

/** The phases that take time. The others are where a volume rests. */
const UNDER_WAY: readonly VolumePhase[] = ["evicting", "unmounting", "detaching", "attaching"];

const seconds = (ms: number): string => `${(ms / 1_000).toFixed(1)}s`;
const phaseOf = ({ phases }: Row): VolumePhase => phases.at(-1)?.phase ?? "waiting";

export class DrainBoard {
  readonly #rows = new Map<string, Map<string, Row>>();

  note(event: DrainEvent, nowMs: number): void {
    if (event.type === "plan") for (const volume of event.volumes) this.#move(event.node, volume, nowMs);
    else if (event.type === "volume") this.#move(event.node, event, nowMs);
    else if (event.type === "finished") this.#rows.delete(event.node);
  }

  /** At most `height` lines, with the volumes under way first. */
  render(options: ScreenOptions, height: number, nowMs: number): string {
    const screen = new Screen(options);
    const rank = (row: Row): number => (UNDER_WAY.includes(phaseOf(row)) ? 0 : phaseOf(row) === "waiting" ? 2 : 1);
    const rows = [...this.#rows.values()]
      .flatMap((ofNode) => [...ofNode.values()])
      .filter((row) => phaseOf(row) !== "staying");
    const shown = rows.toSorted((one, other) => rank(one) - rank(other)).slice(0, Math.max(1, height - 1));
    const labelWidth = Math.min(Math.floor(screen.width / 3), Math.max(0, ...shown.map(({ label }) => label.length)));
    for (const row of rows.filter((one) => shown.includes(one))) {
      const steps = row.phases.flatMap(({ phase, atMs }, at) => {
        if (UNDER_WAY.includes(phase)) return `${phase} ${seconds((row.phases[at + 1]?.atMs ?? nowMs) - atMs)}`;
        return at === row.phases.length - 1 ? phase : [];
      });
      const label =
        row.label.length > labelWidth ? `…${row.label.slice(1 - labelWidth)}` : row.label.padEnd(labelWidth);
      const style: Style = rank(row) === 0 ? "cyan" : rank(row) === 1 ? "green" : "dim";
      screen.line(
        screen.paint(label, "bold"),
        "  ",
        screen.paint(steps.join(" › ").slice(labelWidth + 2 - screen.width), style),
      );
    }
    if (shown.length < rows.length) screen.line(screen.paint(`and ${rows.length - shown.length} more`, "dim"));
    return screen.toString().trimEnd();
  }

  #move(node: string, volume: DrainVolume, atMs: number): void {
    const rows = this.#rows.get(node) ?? new Map<string, Row>();
    const row = rows.get(volume.volume) ?? { label: escapeControls(volumeLabel(volume)), phases: [] };
    row.phases.push({ phase: volume.phase, atMs });
    this.#rows.set(node, rows.set(volume.volume, row));
  }
}

/** Empty when no pod had a volume. */
export function downtimeTable({ nodes }: DrainResult): string {
  const time = (ms: number | null): string => (ms === null ? "-" : seconds(ms));
  const rows = nodes
    .filter(({ outcome }) => outcome !== "planned" && outcome !== "refused")
    .flatMap(({ pods }) => pods.filter(({ volumes }) => volumes.length > 0))
    .map(({ pod, outcome, movedTo, detachedMs, attachedMs, readyMs }) => {
      const knownMs = attachedMs ?? detachedMs;
      const downtime = readyMs === null && knownMs !== null ? `>${time(knownMs)}` : time(readyMs);
      return [pod, outcome, movedTo || "-", time(detachedMs), time(attachedMs), downtime].map(escapeControls);
    });
  if (rows.length === 0) return "";
  const table = [["POD", "OUTCOME", "NODE", "DETACHED", "ATTACHED", "DOWNTIME"], ...rows];
  const widthOf = (column: number): number => Math.max(...table.map((row) => row[column]?.length ?? 0));
  const padded = table.map((row) => row.map((cell, column) => cell.padEnd(widthOf(column))));
  return padded.map((row) => `${row.join("   ").trimEnd()}\n`).join("");
}
