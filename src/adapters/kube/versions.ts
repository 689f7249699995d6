/** The API server's versions are decimal counters, ordered within one resource. */
export function isNewer(version: string, than: string): boolean {
  return version.length === than.length ? version > than : version.length > than.length;
}
