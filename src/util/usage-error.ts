/**
 * A fault that a person must mend, in the command line or in what it names. The command prints the message, which is
 * one line with the cause and the next step, and no stack trace.
 */
export class UsageError extends Error {}
