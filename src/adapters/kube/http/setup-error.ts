import { UsageError } from "../../../util/usage-error.ts";

/** A fault that a person must mend. The message is one line with the cause and the next step, and no secret. */
export class SetupError extends UsageError {}
