import { promisify } from "node:util";
import * as grpc from "@grpc/grpc-js";
import { loadSync } from "@grpc/proto-loader";
import { KIT } from "./confinement.ts";

type Methods = Record<string, (request: never) => unknown>;

/** Serves plain functions over gRPC on a Unix socket. */
export async function serve(socket: string, protos: string[], services: Record<string, Methods>) {
  const definitions = loadSync(protos, { includeDirs: [KIT] });
  const server = new grpc.Server();
  for (const [service, methods] of Object.entries(services)) {
    const handlers: grpc.UntypedServiceImplementation = {};
    for (const [name, method] of Object.entries(methods)) {
      handlers[name] = async ({ request }, answer) => {
        try {
          answer(null, (await method(request as never)) ?? {});
        } catch ({ code, message }) {
          answer({ code: typeof code === "number" ? code : grpc.status.INTERNAL, details: message });
        }
      };
    }
    server.addService(definitions[service] as grpc.ServiceDefinition, handlers);
  }
  await promisify(server.bindAsync.bind(server))(`unix://${socket}`, grpc.ServerCredentials.createInsecure());
}
