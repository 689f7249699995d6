import type { Provider } from "../../controller/ports/storage.ts";
import type { DiskReading, PowerReading } from "../../core/evidence/provider.ts";
import { coversNothing, unansweredDisk, unansweredLines, unansweredMachine } from "../../core/findings/unanswered.ts";

const NO_ANSWER_YET: DiskReading = { state: "unknown", detail: "no answer in time", isUnread: true };

/** Keeps a provider's latest answers. A guard just waits for a failing provider, but `repair` has to report it. */
export class ProviderAnswers {
  /** To be used in place of the one that was given. */
  readonly provider: Provider;
  readonly #disks = new Map<string, DiskReading>();
  readonly #powers = new Map<string, PowerReading>();
  /** Undefined until it has been asked about a machine. */
  #coversSomeMachine: boolean | undefined;

  constructor(provider: Provider) {
    const { disks } = provider;
    const keep = <Reading>(kept: Map<string, Reading>, read: ReadonlyMap<string, Reading>): typeof read => {
      for (const [key, reading] of read) kept.set(key, reading);
      return read;
    };
    this.provider = {
      ...provider,
      machineKey: (clues) => {
        const key = provider.machineKey(clues);
        this.#coversSomeMachine ||= key !== undefined;
        return key;
      },
      readPower: async (keys, options) => keep(this.#powers, await provider.readPower(keys, options)),
      disks: disks && {
        ...disks,
        read: async (handles, options) => {
          // `repair` may end before a provider that hangs has timed out.
          for (const handle of handles) if (!this.#disks.has(handle)) this.#disks.set(handle, NO_ANSWER_YET);
          return keep(this.#disks, await disks.read(handles, options));
        },
      },
    };
  }

  /** The questions that it has not answered, one line each. */
  gaps(): readonly string[] {
    if (this.#coversSomeMachine === false && this.#disks.size === 0) return [coversNothing(this.provider.name)];
    const foundAny = [...this.#disks.values()].some(({ state }) => state === "found");
    const unanswered = [
      ...[...this.#disks].flatMap(([handle, reading]) => unansweredDisk(handle, reading, () => foundAny)),
      ...[...this.#powers].flatMap(([key, reading]) =>
        reading.power === "unknown" ? unansweredMachine(key, reading) : [],
      ),
    ];
    return unansweredLines(unanswered.filter(({ isSerious }) => isSerious));
  }
}
