export type Rule = "S1" | "S2" | "S3" | "S4" | "S5" | "S6" | "S7" | "L1" | "L2" | "L3" | "crash";

export interface Breach {
  readonly rule: Rule;
  readonly text: string;
}

/** The cases in which no controller could keep a rule. Each excuses only the attachment in question. */
export const EXEMPTIONS = [
  // A detach answered OK and did nothing, and no truthful cloud could check it. Or it falsely answered NOT_FOUND, when
  // the machine was off, an operator had given their word, a deleted node's timer had run or the cloud denied the disk
  // too. Excuses S1, S4 and L2.
  "trusted-detach-answer",
  // A confirmed disk is not there, and neither its driver nor a cloud can list it. Excuses L1.
  "unverifiable-attachment",
  // An attach lands after the rules let it be given up. Excuses S1, S4 and L2, but a finding must stay open.
  "abandoned-attach",
  // The story asks for the timer, and it takes a mounted disk. Excuses that detach.
  "timer-on-running-machine",
  // An operator's word takes a mounted disk, and no Lease or provider could refute it. Excuses that detach.
  "operator-was-wrong",
  // A person deletes a VolumeAttachment that a separate attacher serves. Excuses S1, S2 and S6.
  "attachment-deleted-by-hand",
  // A person removes a VolumeAttachment outright, or deletes both it and its Node. Excuses every safety rule but S3.
  "record-destroyed",
  // A person attaches a disk at the provider. Excuses S1 and S4, and pulling their mount under --free-orphans or after
  // a pod has asked for the disk there.
  "attached-by-hand",
  // The controller removes a VolumeAttachment whose disk has left, and a separate attacher that has not heard of that
  // attaches. Excuses S1, S4 and S5.
  "attacher-overtaken",
  // Before a switch to `controller`, Kubernetes' own had sent a mounted disk's detach or dropped every record of the mount,
  // or the name had passed to a machine that no node ID tells from the old one, or a mount that its kubelet does not list
  // had passed to a pod younger than the Node. Excuses S1 and S2.
  "left-by-kubernetes",
] as const;

export type Exemption = (typeof EXEMPTIONS)[number];
