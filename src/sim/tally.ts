export type Heading = "faults" | "grounds" | "repairs" | "findings" | "exemptions" | "drains";
export type Counts = Readonly<Record<Heading, Map<string, number>>>;

/** Counts what runs reached, so that a path never reached shows. */
export class Tally {
  readonly counts: Counts = {
    faults: new Map(),
    grounds: new Map(),
    repairs: new Map(),
    findings: new Map(),
    exemptions: new Map(),
    drains: new Map(),
  };

  count(heading: Heading, name: string, times = 1): void {
    this.counts[heading].set(name, this.of(heading, name) + times);
  }

  add(counts: Counts): void {
    for (const heading of Object.keys(counts) as Heading[]) {
      for (const [name, times] of counts[heading]) this.count(heading, name, times);
    }
  }

  of(heading: Heading, name: string): number {
    return this.counts[heading].get(name) ?? 0;
  }

  names(heading: Heading): string[] {
    return [...this.counts[heading].keys()];
  }
}
