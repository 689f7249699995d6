export { isWellFormed } from "./soundness.ts";
