import { once } from "node:events";
import { connect, createServer, type ListenOptions, type NetConnectOpts, type Server, type Socket } from "node:net";
import { pipeline } from "node:stream";

/** Passes connections on to one address. Two of them, joined by a Unix socket, are a machine's only network. */
export class Relay {
  readonly #server: Server;
  readonly #connections = new Set<Socket>();
  #isCut = false;

  constructor(target: NetConnectOpts) {
    this.#server = createServer({ noDelay: true }, (near) => {
      if (this.#isCut) return void near.destroy();
      this.#connections.add(near);
      const far = connect({ noDelay: true, ...target });
      pipeline(near, far, near, () => this.#connections.delete(near));
    });
  }

  async listen(address: ListenOptions) {
    await once(this.#server.listen(address), "listening");
  }

  cut() {
    this.#isCut = true;
    for (const connection of this.#connections) connection.destroy();
  }

  mend() {
    this.#isCut = false;
  }

  close() {
    this.cut();
    this.#server.close();
  }
}
