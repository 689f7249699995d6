/** resourceVersions are decimal counters, ordered within one resource, and among resources that share an etcd. */
export function isNewer(version: string, than: string): boolean {
  return version.length === than.length ? version > than : version.length > than.length;
}
