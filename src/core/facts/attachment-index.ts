import { csiVolume, parseUniqueName, unidentifiedVolume, type VolumeId } from "../volumes/identity.ts";
import { attachmentName, isHashedName, type Sha256 } from "../volumes/names.ts";
import { MultiMap } from "./multimap.ts";
import type { AttachmentFacts, NodeFacts, PvFacts } from "./objects.ts";

export interface IndexedAttachment {
  readonly facts: AttachmentFacts;
  readonly volume: VolumeId;
  /** The Secret that its PV named, in case the PV goes before that is on record. */
  readonly secret?: string | undefined;
}

interface Entry {
  facts: AttachmentFacts;
  volume: VolumeId;
  secret?: string | undefined;
}

/**
 * VolumeAttachments by the disk that each is for. The object names only a PV, which can be deleted or made again for
 * another disk, so a candidate counts only if it hashes to the object's name.
 */
export class AttachmentIndex {
  readonly #byName = new Map<string, Entry>();
  readonly #byDisk = new MultiMap<Entry>();
  readonly #byNode = new MultiMap<Entry>();
  readonly #byPv = new MultiMap<Entry>();
  readonly #unidentified = new Set<Entry>();
  readonly #toIdentify = new Set<Entry>();
  readonly #sha256: Sha256;
  readonly #touch: (disk: string) => void;

  constructor(sha256: Sha256, touch: (disk: string) => void) {
    this.#sha256 = sha256;
    this.#touch = touch;
  }

  named(name: string): IndexedAttachment | undefined {
    return this.#byName.get(name);
  }

  all(): Iterable<IndexedAttachment> {
    return this.#byName.values();
  }

  ofDisk(disk: string): readonly IndexedAttachment[] {
    return this.#byDisk.get(disk);
  }

  onNode(nodeName: string): readonly IndexedAttachment[] {
    return this.#byNode.get(nodeName);
  }

  ofPv(pvName: string): readonly IndexedAttachment[] {
    return this.#byPv.get(pvName);
  }

  set(name: string, facts: AttachmentFacts | undefined): void {
    const known = this.#byName.get(name);
    if (known !== undefined && known.facts.uid === facts?.uid) {
      known.facts = facts;
      this.revisit([known]);
      return;
    }
    if (known !== undefined) this.#link(known, false);
    if (facts !== undefined) this.#link({ facts, volume: unidentifiedVolume(facts.driver, name) }, true);
  }

  /** Something that these depend on has changed. */
  revisit(attachments: readonly IndexedAttachment[]): void {
    for (const attachment of attachments) {
      this.#touch(attachment.volume.disk);
      if (this.#unidentified.has(attachment)) this.#toIdentify.add(attachment);
    }
  }

  get awaitingIdentity(): number {
    return this.#toIdentify.size;
  }

  /** Put off until a decision is due, so that the order in which first lists arrive costs nothing. */
  identify(
    pv: (name: string) => PvFacts | undefined,
    node: (name: string) => NodeFacts | undefined,
    most: number,
  ): void {
    let left = most;
    for (const entry of this.#toIdentify) {
      if (left-- === 0) return;
      this.#toIdentify.delete(entry);
      const { facts } = entry;
      const source = facts.pvName === undefined ? facts.inline : pv(facts.pvName)?.spec;
      const recorded = facts.record.handle === undefined ? undefined : csiVolume(facts.driver, facts.record.handle);
      const fits = (volume: VolumeId | undefined): boolean => volume !== undefined && this.#fits(facts, volume);
      const volume = [source?.id, recorded].find(fits) ?? listedOn(facts, node(facts.nodeName)).find(fits);
      if (source?.secret !== undefined && volume === source.id) entry.secret = source.secret;
      if (volume !== undefined) this.#assign(entry, volume);
    }
  }

  /** Looks for the volume among the attachments that nothing else explains, since any of them may hold it. */
  recognise(volume: VolumeId): boolean {
    let found = false;
    for (const entry of this.#unidentified) {
      if (!isHashedName(entry.facts.key) || !this.#fits(entry.facts, volume)) continue;
      this.#assign(entry, volume);
      found = true;
    }
    return found;
  }

  #fits(facts: AttachmentFacts, volume: VolumeId): boolean {
    if (volume.kind !== "csi" || volume.driver !== facts.driver) return false;
    return !isHashedName(facts.key) || facts.key === attachmentName(this.#sha256, volume, facts.nodeName);
  }

  #assign(entry: Entry, volume: VolumeId): void {
    this.#byDisk.remove(entry.volume.disk, entry);
    this.#touch(entry.volume.disk);
    entry.volume = volume;
    this.#byDisk.add(volume.disk, entry);
    this.#touch(volume.disk);
    this.#unidentified.delete(entry);
  }

  #link(entry: Entry, present: boolean): void {
    const { key, nodeName, pvName } = entry.facts;
    this.#byDisk.set(entry.volume.disk, entry, present);
    this.#byNode.set(nodeName, entry, present);
    if (pvName !== undefined) this.#byPv.set(pvName, entry, present);
    this.#touch(entry.volume.disk);
    if (present) this.#byName.set(key, entry);
    else this.#byName.delete(key);
    for (const set of [this.#unidentified, this.#toIdentify]) {
      if (present) set.add(entry);
      else set.delete(entry);
    }
  }
}

function listedOn(facts: AttachmentFacts, node: NodeFacts | undefined): readonly (VolumeId | undefined)[] {
  if (node === undefined || !isHashedName(facts.key)) return [];
  return [...node.attached.keys(), ...node.inUse].map(parseUniqueName);
}
