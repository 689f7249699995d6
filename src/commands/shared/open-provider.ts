import { ProviderSetupError } from "../../adapters/cloud/outcome.ts";
import { SetupError } from "../../adapters/kube/http/setup-error.ts";
import { connectProvider, type ProviderSettings } from "../../adapters/providers.ts";
import type { Provider } from "../../controller/ports/storage.ts";
import type { Log } from "../../util/log.ts";
import { UsageError } from "../../util/usage-error.ts";

/** The caller closes it. A setting that cannot work is a UsageError. */
export async function openProvider(settings: ProviderSettings, log: Log): Promise<Provider> {
  try {
    return await connectProvider(settings, log);
  } catch (error) {
    throw error instanceof ProviderSetupError || error instanceof SetupError ? new UsageError(error.message) : error;
  }
}
