export const MIB = 1024 * 1024;

/** etcd stores objects of up to 1.5 MiB, and indentation can multiply that. A file as a whole has no limit. */
export const MAX_OBJECT_BYTES = 16 * MIB;
export const MAX_DEPTH = 100;
/** Beyond the size of one object, aliases may make a file this many times as large as it is. */
export const ALIAS_GROWTH = 4;
/** How much YAML is remembered so that later items can use its anchors. */
export const MAX_ANCHORED_BYTES = MIB;
/** A file that has shown no data after this much text is not a dump. */
export const MAX_PREAMBLE_BYTES = MIB;
/** Archives within archives, counting each gzip and each tar. */
export const MAX_WRAPPINGS = 4;
