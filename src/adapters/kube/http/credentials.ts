import { singleFlight } from "../../../util/single-flight.ts";
import type { ClientCertificate } from "./certificates.ts";

export interface Credential {
  /** Authorization and impersonation, with lower-case names. */
  readonly headers: Readonly<Record<string, string | string[]>>;
  readonly certificate?: ClientCertificate | undefined;
  /** How long to use it before loading it again. */
  readonly goodForMs: number;
}

/** Rejects with `UsageError`. The signal aborts when the credentials are no longer needed. */
export type LoadCredential = (signal: AbortSignal) => Promise<Credential>;

/** Between tries while the source fails and the last credential still serves. */
const RELOAD_PAUSE_MS = 5_000;

/** Keeps a credential fresh, with one load at a time however many requests need it. */
export class Credentials {
  readonly #load: LoadCredential;
  readonly #closing = new AbortController();
  readonly #reloadOnce = singleFlight(() => this.#reload());
  #current: Credential | undefined;
  #reloadAtMs = 0;

  constructor(load: LoadCredential) {
    this.#load = load;
  }

  async get(): Promise<Credential> {
    return this.#current && Date.now() < this.#reloadAtMs ? this.#current : this.#reloadOnce();
  }

  /** The server refused this credential. A refusal that arrives after its replacement changes nothing. */
  reject(credential: Credential): void {
    if (this.#current === credential) this.#current = undefined;
  }

  close(): void {
    this.#closing.abort();
  }

  async #reload(): Promise<Credential> {
    try {
      this.#current = await this.#load(this.#closing.signal);
      this.#reloadAtMs = Date.now() + this.#current.goodForMs;
    } catch (error) {
      // A file can be caught in mid-rotation. The old credential serves until the server refuses it.
      if (this.#current === undefined) throw error;
      this.#reloadAtMs = Date.now() + RELOAD_PAUSE_MS;
    }
    return this.#current;
  }
}
