// Errors whose cause is known, in the words of Kubernetes, its sidecars, the drivers and Linux. The first that fits wins.
// To add one, give it a few lines here and a real message in test/support/doctor/errors.ts.

import type { EventDetails } from "../facts/events.ts";
import { CUT_OFF, NO_DEVICE, THROTTLED } from "./error-signs.ts";
import { type Step, step, type Words } from "./words.ts";

/** `use` is the application's own reading and writing. */
export type Stage = "provision" | "attach" | "mount" | "use" | "resize" | "delete";

interface KnownError extends Partial<Pick<Words, "next" | "unsafe">> {
  readonly stages: readonly Stage[];
  readonly sign: RegExp;
  /** A sentence that follows the stage's own, such as "The kubelet cannot mount the volume." */
  readonly cause: string;
  readonly steps: readonly Step[];
  /** It often stands in for another error, which says more. */
  readonly isVague?: true;
}

const CALLS: readonly Stage[] = ["provision", "attach", "resize", "delete"];
const NEVER_FORMAT = "Formatting the disk or making the claim again. The data is still there.";
export const EMPTY_DISK = "Putting an empty disk in its place. The application would start with no data.";
export const REMOVING_POD_FOLDER = "Removing the pod's folder with rm -r, which can delete the volume's files.";
const OUT_OF_RANGE =
  /VolumeSizeExceedsLimit|(larger|greater) than (the )?max|is too large|exceeds (the )?max\w* (\w+ )?size|code = OutOfRange/i;
const KERNEL_LOG = "dmesg -T | tail -50";
const READ_KERNEL_LOG = step("On the node, read the kernel's reason:", KERNEL_LOG);

export const KNOWN_ERRORS = {
  "missing-secret": {
    stages: [...CALLS, "mount"],
    sign: /secrets? \\?"[^"]*" (not found|is forbidden)|(failed to find the|error getting|could(n't| not) get) secret|non-existent secret key/i,
    cause: "A Secret that it needs is missing or cannot be read.",
    steps: [step("Create the Secret that the error names, in the namespace that it names, with the expected keys.")],
  },
  "missing-config": {
    stages: ["mount"],
    sign: /configmaps? "[^"]*" not found|non-existent config key|failed to get secretproviderclass/i,
    cause: "The ConfigMap or SecretProviderClass that it is made from is missing, or lacks a key.",
    steps: [step("Create what the error names in the pod's namespace, or correct the pod's reference to it.")],
  },
  "kubelet-cache": {
    stages: ["mount"],
    sign: /failed to sync (secret|configmap) cache|object "[^"]*"\/"[^"]*" not registered/,
    cause: "The kubelet cannot read a Secret or ConfigMap from the API server.",
    steps: [step("Check the node's connection to the API server. If that is sound, restart the kubelet.")],
    isVague: true,
  },
  "kubelet-refused": {
    stages: ["mount"],
    sign: /no relationship found between node|failed to fetch (token|PVC? )/,
    cause: "The API server does not give the kubelet the claim, PV or token that it needs.",
    steps: [
      step("Check that the pod's ServiceAccount exists, and that the API server is well and the node reaches it."),
      step("If so, delete the pod to have its node authorized afresh."),
    ],
    isVague: true,
  },
  "no-built-in-plugin": {
    stages: ["mount"],
    sign: /no volume plugin matched/,
    cause: "This kubelet has no built-in plugin for that kind of volume. GlusterFS, CephFS and RBD have been removed.",
    steps: [step("Install the storage's CSI driver, and make a PV of that driver for the same data.")],
    unsafe: "Deleting the old PV before its policy is Retain.",
  },

  "not-shared": {
    stages: ["mount"],
    sign: /device already mounted at|already (published|mounted) (at|to|on) (a different|another) (target|path)/i,
    cause: "Another pod on the node has it mounted, and the driver does not share it.",
    steps: [step('Stop the other pod. To share a volume of OpenEBS, make it from a class with shared: "yes".')],
    unsafe: "Unmounting it by hand while the other pod runs.",
  },
  "not-staged": {
    stages: ["mount"],
    sign: /staging ?(target )?path \S+ (for volume \S+ )?is not (mounted|a mount ?point)|volume \S+ is not staged/i,
    cause: "The kubelet takes it to be staged on the node, and the driver finds that it is not.",
    steps: [step("Stop every pod that uses it on this node, and start them once the node has let go of it.")],
  },
  "no-loop-device": {
    stages: ["mount"],
    sign: /makeLoopDevice failed|failed to set ?up loop device|(find|get) (a |any |an )?(free|unused) loop device/i,
    cause: "The node cannot set up a loop device for it, which every raw block volume needs.",
    steps: [
      step(
        "On the node, load the module, and check that losetup is util-linux's and finds a free device:",
        "modprobe loop",
        "losetup -f",
      ),
    ],
  },
  "file-or-folder": {
    stages: ["mount"],
    sign: /to rootfs .{0,2048}not a directory/,
    cause:
      "The container mounts a file over a folder, or the reverse. A subPath or hostPath that is missing is made as a folder.",
    steps: [
      step(
        "Make the subPath or hostPath name a file that exists, remove the folder made in its place, and delete the pod.",
      ),
    ],
  },
  "no-propagation": {
    stages: ["mount"],
    sign: /not a shared (or slave )?mount/,
    cause: "Its mountPropagation needs a shared mount on the node, and that one is private.",
    steps: [
      step(
        "Drop the mountPropagation, or on the node share the mount that the error names:",
        "mount --make-rshared PATH",
      ),
    ],
  },
  "nfs-version": {
    stages: ["provision", "mount"],
    sign: /mount\.nfs4?: (Protocol (family )?not supported|requested NFS version)/,
    cause: "The node and the server have no NFS version in common.",
    steps: [step("Set nfsvers in the PV's mountOptions to a version that both have:", "rpcinfo -p SERVER")],
  },
  "device-busy": {
    stages: ["mount"],
    sign: /already mounted or mount point busy|apparently in use by the system|\/dev\/\S+ is in use|device or resource busy/i,
    cause: "Something on the node holds the device, most often multipathd.",
    steps: [
      step("On the node, see what sits on top of the device:", "lsblk", "multipath -ll"),
      step(
        "If it is a multipath map and the disk has one path, blacklist the device in /etc/multipath.conf, then reload and flush that map:",
        "systemctl restart multipathd",
        "multipath -f MAP",
      ),
    ],
    unsafe: "Detaching or formatting the disk. It is sound, and only held open.",
  },
  "other-client": {
    stages: ["mount"],
    sign: /image \S+ is still being used|locked by other nodes|failed to set source device readwrite/i,
    cause: "Another client still has it open.",
    steps: [
      step("Find that client's address. For Ceph it is a watcher of the image:", "rbd status POOL/IMAGE"),
      step("If its machine runs, stop what uses the volume there, and unmount and unmap it."),
      step("Only if that machine is off for good, cut the client off:", "ceph osd blocklist add ADDRESS"),
    ],
    unsafe: "Breaking the lock while the other client may be writing. Two writers corrupt the filesystem.",
  },
  "one-pod-only": {
    stages: ["mount"],
    sign: /uses the ReadWriteOncePod access mode/,
    cause: "It is ReadWriteOncePod, and another pod on the node has it.",
    steps: [step("Stop the other pod, or give this one a claim of its own.")],
  },
  "filesystem-will-not-grow": {
    stages: ["mount", "resize"],
    sign: /Permission denied to resize filesystem|resize of device \S+ failed|error when resizing filesystem/i,
    cause: "The disk has grown but its filesystem cannot, most often because it has errors.",
    steps: [
      READ_KERNEL_LOG,
      step("If it has errors, stop its pods, take a snapshot, and run e2fsck -f or xfs_repair while it is unmounted."),
    ],
    unsafe: NEVER_FORMAT,
  },
  "damaged-filesystem": {
    stages: ["mount", "use"],
    sign: /'(fsck|xfs_repair)' found errors|UNEXPECTED INCONSISTENCY|structure needs cleaning|can't read superblock|bad magic number/i,
    cause: "Its filesystem is damaged.",
    next: "The kubelet tries again for ever, and never repairs this by itself.",
    steps: [
      step("Take a snapshot of the disk."),
      step(
        "On the node, while the device is not mounted anywhere, repair it by hand (xfs_repair for XFS):",
        "fsck -f DEVICE",
      ),
    ],
    unsafe: "Reformatting it, or running fsck on a mounted filesystem or without a snapshot.",
  },
  "no-mount-helper": {
    stages: ["mount"],
    sign: /need a \/sbin\/mount\.|unknown filesystem type|executable file not found|rpc\.statd is not running|modprobe: FATAL|(connect to|communicate with) iscsid/i,
    cause: "The node lacks a program or kernel module for this kind of volume.",
    steps: [step("Install and start it on every node, such as nfs-common or nfs-utils, cifs-utils or open-iscsi.")],
  },
  "xfs-refused": {
    stages: ["mount"],
    sign: /-t xfs .{0,1024}wrong fs type|duplicate UUID/,
    cause: "The kernel refuses its XFS. A clone or restored snapshot is refused on the node that has its original.",
    steps: [
      READ_KERNEL_LOG,
      step("For a duplicate UUID, add nouuid to the PV's mountOptions, or run the pod on another node."),
      step("For unknown features, use a node with a newer kernel. For corruption, take a snapshot and run xfs_repair."),
    ],
    unsafe: NEVER_FORMAT,
  },
  "filesystem-refused": {
    stages: ["mount"],
    sign: /wrong fs type, bad option|already contains \w|cannot mount unformatted disk|incorrect mount option|mount error\(22\)/,
    cause: "The PV's fsType or mountOptions do not fit what is on it, or its superblock is damaged.",
    steps: [
      step("On the node, read the kernel's reason, and see what the device holds:", KERNEL_LOG, "lsblk -f"),
      step("Correct the PV's mountOptions, or make the PV again with the right fsType and the policy Retain."),
    ],
    unsafe: NEVER_FORMAT,
  },
  "selinux-conflict": {
    stages: ["mount"],
    sign: /conflicting SELinux labels|already mounted with a different SELinux/i,
    cause: "Another pod on the node has it mounted with another SELinux label.",
    steps: [
      step("Give all its pods the same seLinuxOptions, or set seLinuxChangePolicy: Recursive on all of them."),
      step("Or stop the other pod, or keep the two on different nodes."),
    ],
    unsafe: "Turning SELinux off on the node.",
  },
  "selinux-relabel": {
    stages: ["mount"],
    sign: /relabel|lsetxattr|stage container volume configuration/i,
    cause: "The container runtime fails to give every file an SELinux label, or takes too long.",
    steps: [step("Have it mounted with its label instead: seLinuxChangePolicy: MountOption, or a context= option.")],
    unsafe: "Deleting the pod, which starts the relabelling again, or turning SELinux off.",
  },
  "dead-mount": {
    stages: ["mount", "use"],
    sign: /stale (NFS )?file handle|transport endpoint is not connected|mkdir \S+mount: file exists/i,
    cause: "An earlier mount of it on the node has gone stale, as after a restart of its server or FUSE daemon.",
    steps: [step("Stop every pod that uses it on this node, so that it is mounted afresh. If that hangs, reboot.")],
    unsafe: REMOVING_POD_FOLDER,
  },
  "io-error": {
    stages: ["mount", "use"],
    sign: /input\/output error/i,
    cause: "The device or an earlier mount of it gives I/O errors.",
    steps: [
      READ_KERNEL_LOG,
      step("Restore the storage or the path to it. Then stop every pod that uses it there, to have it mounted afresh."),
    ],
    unsafe: NEVER_FORMAT,
  },
  "ownership-refused": {
    stages: ["mount"],
    sign: /applyFSGroup failed/,
    cause: "The kubelet may not give its files to the pod's fsGroup, as on a share that squashes root.",
    steps: [step("Set the ownership on the server, and use supplementalGroups in place of fsGroup.")],
    unsafe: "Making the files writable by everyone.",
  },
  "ownership-slow": {
    stages: ["mount"],
    sign: /Setting volume ownership for/,
    cause: "It is still giving every file to the pod's fsGroup.",
    next: "The pod starts when that is done, which takes hours for millions of files.",
    steps: [step("Let it finish. For the next start, set fsGroupChangePolicy: OnRootMismatch in the securityContext.")],
    unsafe: "Deleting the pod or restarting the kubelet, which starts it all again.",
  },
  "subpath-refused": {
    stages: ["mount"],
    sign: /failed to (prepare|create) subPath/,
    cause: "A subPath cannot be made or bound, most often on a share that squashes root or has gone stale.",
    steps: [
      step(
        "On the node, read the reason, which only the kubelet's log has:",
        "journalctl -u kubelet | grep -i subpath",
      ),
      step("Create the folder on the server and let root enter it, or mount the volume without subPath."),
    ],
  },
  "wrong-volume-mode": {
    stages: ["mount"],
    sign: /has volumeMode \w+, but is specified in|volume mode "\w+" not supported/,
    cause: "The pod asks for it in a way that it does not support.",
    steps: [step("Put a Block claim under volumeDevices and any other under volumeMounts. Some drivers need a claim.")],
  },
  "wrong-node": {
    stages: ["mount"],
    sign: /NodeAffinity check failed/,
    cause: "The node does not meet the PV's node affinity.",
    steps: [step("Remove nodeName from the pod so that the scheduler places it, or restore the node's labels.")],
  },
  "no-device": {
    stages: ["mount"],
    sign: new RegExp(`${NO_DEVICE.source}|Unable to find Device path|no fc disk found|failed to find disk on lun`, "i"),
    cause: "Its device does not show on the node.",
    steps: [step("See whether the provider has the disk on that machine, and what the node sees:", "lsblk -o +SERIAL")],
  },
  "server-refuses": {
    stages: ["provision", "mount"],
    sign: /access denied by server|mount error\(13\)|mount error 13|mount\.nfs4?: Operation not permitted|authorization failure/i,
    cause: "The server refuses this node or its credentials.",
    steps: [
      step("Check that the share exists, and that its export list, firewall or policy admits the node's address."),
      step("If it takes a password or key, check the one in the volume's Secret."),
    ],
  },
  "server-unknown": {
    stages: ["provision", "mount"],
    sign: /Failed to resolve|could not resolve address|Name or service not known/i,
    cause: "The node cannot resolve the server's name.",
    steps: [
      step("Check the name from the node, which does not use the cluster's DNS. EFS needs a mount target in its zone."),
    ],
  },
  "plugin-down": {
    stages: ["mount"],
    sign: /dial unix \S+: connect: /,
    cause: "The node plugin is registered, but does not answer on its socket.",
    steps: [step("Find out why the plugin's pod on that node has stopped, and restart it.")],
  },
  "server-unreachable": {
    stages: ["mount"],
    sign: /Connection (timed out|refused|reset)|No route to host|Network is unreachable|Host is down|mount error\(11[0-5]\)|no mds (server )?is up|failed to get any path for iscsi|Could not (log ?in|attach disk)/i,
    cause: "The node cannot reach the storage server.",
    steps: [
      step(
        "Check that the server is up, and that the node reaches it: port 2049 for NFS, 445 for SMB, 3260 for iSCSI.",
      ),
    ],
  },
  "read-only-path": {
    stages: ["mount"],
    sign: /mkdir \S+ read-only file system/,
    cause: "Its folder cannot be made, because that place is read-only.",
    steps: [
      step("Give a hostPath a writable place on the node. Inside a read-only volume, create the mount point first."),
    ],
  },
  "no-room-on-node": {
    stages: ["mount"],
    sign: /no space left on device/i,
    cause:
      "There is no room for its files. A volume in memory, such as a token's, is no larger than the pod's memory limit.",
    steps: [
      step(
        "Check the unit of that limit, where m is not M, and the free space and inodes on the node:",
        "df -h",
        "df -i",
      ),
    ],
  },
  full: {
    stages: ["use"],
    sign: /no space left on device|disk quota exceeded/i,
    cause: "Most likely the volume is full.",
    steps: [step("Give the claim a larger request if its class allows expansion, or free space on the volume.")],
    unsafe: "Deleting a database's log files to make room, or making the claim again.",
  },
  "missing-path": {
    stages: ["mount"],
    sign: /hostPath type check failed|(path|device) \S+ does not exist|no such file or directory|mount error\(2\)/i,
    cause: "Its path does not exist on the node or the server.",
    steps: [
      step("Mount the disk or restore the folder at the path that the error names, or correct the volume's path."),
    ],
    unsafe: "Creating an empty folder where a disk should be mounted. The application would start with no data.",
  },

  "snapshot-unusable": {
    stages: ["provision"],
    sign: /error getting handle for DataSource|InvalidSnapshot\.NotFound|source was not found/,
    cause: "The snapshot or claim that it is to be filled from is missing, not ready, or larger than the claim.",
    steps: [
      step("Check that the source is in the claim's namespace, is ready and fits:", "kubectl get volumesnapshots -A"),
      step("A claim's dataSource cannot be edited, so make the claim again if it names the wrong one."),
    ],
    unsafe: "Dropping the dataSource. The application would start with no data.",
  },
  "no-topology": {
    stages: ["provision"],
    sign: /error generating accessibility requirements|no topology key found|failed to get target node/,
    cause: "The provisioner finds no node or zone to make it for.",
    steps: [
      step("Check that the driver's node plugin has registered on the nodes:", "kubectl get csinodes"),
      step("Check the class's allowedTopologies against the nodes' labels."),
    ],
  },
  "encryption-key": {
    stages: ["provision", "attach"],
    sign: /CustomerKeyHasBeenRevoked|InvalidKMSKey|failed to get an available volume in EC2|idempotent request are inconsistent|cloudkms\./i,
    cause: "Most likely the driver may not use the disk's encryption key.",
    steps: [
      step("Check that the KMS key is enabled, and that its policy lets the driver's role use it and make grants."),
    ],
  },
  "wrong-machine-type": {
    stages: ["attach"],
    sign: /is not supported for VM size|disk type cannot be used by|machine type does not support/i,
    cause: "This type of machine cannot take this type of disk.",
    steps: [
      step("Keep the pod to nodes that can, with a nodeSelector, or restore a snapshot into another type of disk."),
    ],
  },
  "unknown-machine": {
    stages: ["attach"],
    sign: /instance not found|InvalidInstanceID\.NotFound|virtual machine wasn't found/i,
    cause: "The driver cannot find the node's machine.",
    steps: [step("Check the node's ID in its CSINode, and the region and account that the driver uses.")],
  },
  "unknown-disk": {
    stages: ["attach"],
    sign: /code = NotFound .{0,256}\b(volume|disk)( [^\s:]+)? (was |is )?(not found|does not exist)/i,
    cause: "The driver finds no such disk.",
    steps: [
      step("Check the PV's volumeHandle, and the region and account that the driver uses."),
      step("If the disk was deleted, restore a snapshot or backup into a new claim."),
    ],
    unsafe: EMPTY_DISK,
  },
  "no-replica": {
    stages: ["attach"],
    sign: /is not ready for workloads|volume \S+ not scheduled/,
    cause: "Longhorn has no usable replica of it: they have failed, have no room, or are still being restored.",
    steps: [
      step(
        "See the volume's state, then bring a replica's node back or free space:",
        "kubectl get volumes.longhorn.io -A",
      ),
    ],
    unsafe: "Deleting failed replicas. One of them may have the only copy.",
  },
  "modified-too-soon": {
    stages: ["resize"],
    sign: /VolumeModificationRateExceeded|in OPTIMIZING state|IncorrectModificationState/i,
    cause: "The disk was modified too recently.",
    next: "It is tried again, and succeeds once the provider's waiting time is over, which can be six hours.",
    steps: [step("Wait. If the disk is filling up meanwhile, free space on it.")],
  },
  "too-large-to-make": {
    stages: ["provision"],
    sign: OUT_OF_RANGE,
    cause: "The requested size is outside the provider's limits for one disk.",
    steps: [step("Make the empty claim again, with a size within the limit that the error gives.")],
  },
  "too-large-to-grow": {
    stages: ["resize"],
    sign: OUT_OF_RANGE,
    cause: "The requested size is beyond the provider's limit for one disk.",
    next: "It fails for ever. The volume and its pods are unharmed meanwhile.",
    steps: [
      step("Lower the claim's request to a size above its present one, and within the limit that the error gives."),
      step(
        "If that is refused, the cluster lacks the feature RecoverVolumeExpansionFailure. Set the PV to Retain, delete the claim, and bind a new one to the PV.",
      ),
    ],
    unsafe: "Editing the PV's capacity, or deleting the claim before the PV's policy is Retain.",
  },
  throttled: {
    stages: ["provision", "resize", "delete"],
    sign: THROTTLED,
    cause: "The provider is throttling the driver's calls.",
    steps: [step("Wait. If it lasts, find what else uses the account's rate limit.")],
    unsafe: "Restarting the driver, which adds calls.",
  },
  quota: {
    stages: ["provision", "resize"],
    sign: /quota|VolumeLimitExceeded|MaxIOPSLimitExceeded|resource_limit_exceeded|limit (has been )?(exceeded|reached)/i,
    cause: "A quota is used up.",
    next: "This is no rate limit, so waiting does not help. It is tried again, and succeeds once there is room.",
    steps: [
      step("Raise the quota that the error names, or free space under it, or ask for a smaller or cheaper disk."),
    ],
  },
  "no-capacity": {
    stages: ["provision", "resize"],
    sign: /(not|no) enough (\w+ )?(space|capacity|storage)|insufficient ?(\w+ ?)?(space|capacity|storage)|no space left|out of space|RESOURCE_POOL_EXHAUSTED/i,
    cause: "The storage system has no room for it.",
    steps: [step("Free or add space in that pool or zone, or ask for less.")],
  },
  "only-offline": {
    stages: ["resize"],
    sign: /offline (volume )?expan|online (volume )?(expansion|resiz\w+) is not|while it is attached|volume is (currently )?(attached|in.use|published)|status is not available|disk in unattached/i,
    cause: "This driver grows a disk only while it is detached.",
    steps: [step("Scale its workload to zero, wait until the PV shows the new size, then scale it up again.")],
    unsafe: "Detaching the disk at the provider while it is mounted.",
  },
  "has-snapshots": {
    stages: ["delete"],
    sign: /has (\w+ )?(snapshots|clones|children)|(dependent|existing|with) (snapshots|clones)|snapshots? (still )?exists?|have snapshots/i,
    cause: "The storage system keeps a disk that has snapshots or clones.",
    steps: [step("Delete those that are no longer needed:", "kubectl get volumesnapshotcontents")],
  },
  "still-attached": {
    stages: ["delete"],
    sign: /(still|currently) attached|VolumeInUse|is in use|being used|already attached/i,
    cause: "The disk is still attached or in use.",
    steps: [step("Find the machine that has it, make sure that it is not mounted there, and have it detached.")],
  },
  "no-deleter": {
    stages: ["delete"],
    sign: /no (deletable |recyclable )?volume plugin matched|host_path deleter only supports|No recycler plugin/,
    cause: "Kubernetes has no way to delete this kind of volume.",
    steps: [step("Remove the data by hand if it is not wanted, then delete the PV. Give such PVs the policy Retain.")],
  },
  "no-plugin": {
    stages: ["provision"],
    sign: /no (provisionable )?volume plugin matched/,
    cause: "The class names a built-in provisioner that this Kubernetes does not have.",
    steps: [step("Create a PV for the claim by hand, or make the claim again with the class of a CSI driver.")],
  },
  "not-permitted": {
    stages: [...CALLS, "mount"],
    sign: /Unauthori[sz]ed|AccessDenied|AuthorizationFailed|not authorized|PermissionDenied|Unauthenticated|NoCredentialProviders|WebIdentityErr|failed to refresh cached credentials|Required '[\w.]+' permission/i,
    cause: "The driver's credentials are missing, or lack a permission.",
    steps: [step("Give the identity that the driver uses the permission that the error names, or renew its key.")],
  },
  "unsupported-request": {
    stages: ["provision"],
    sign: /code = InvalidArgument|(not|n't) support|unsupported|invalid (option|parameter)/i,
    cause: "The driver does not support what the claim or its class asks for.",
    steps: [
      step("Check the claim's access modes and volumeMode, and the class's parameters. Few disks are ReadWriteMany."),
      step("Neither can be edited, so make the class or the empty claim again."),
    ],
  },
  "call-hangs": {
    stages: ["provision", "mount", "resize", "delete"],
    sign: new RegExp(`${CUT_OFF.source}|DeadlineExceeded|operation with the given Volume ID \\S+ already exists`, "i"),
    cause: "The driver's call hangs, most often because it cannot reach the storage.",
    steps: [
      step("Check that the driver reaches its server or API. For NFS and EFS, that is port 2049 of the mount target."),
    ],
    isVague: true,
  },
} satisfies Record<string, KnownError>;

const ALL: readonly KnownError[] = Object.values(KNOWN_ERRORS);

export function knownError(stage: Stage, message: string | undefined): KnownError | undefined {
  return message === undefined
    ? undefined
    : ALL.find(({ stages, sign }) => stages.includes(stage) && sign.test(message));
}

/** Repeated events can be 5 minutes apart. */
const OVER_AFTER_MS = 15 * 60_000;

type Dated = Pick<EventDetails, "firstMs" | "lastMs">;

/**
 * An error is over once others have gone on without it for a while, and for longer than it had lasted. A kubelet drops
 * most of a pod's events, so a lasting error can be silent for long.
 */
export function stillRecurring<Failure extends Dated>(failures: readonly Failure[]): readonly Failure[] {
  const latestMs = failures.at(-1)?.lastMs ?? 0;
  return failures.filter(({ firstMs, lastMs }) => latestMs - lastMs <= Math.max(OVER_AFTER_MS, lastMs - firstMs));
}

/** Of failures that are in order of time, the latest that is not vague, or else the latest. */
export function mostTelling<Failure extends Dated & { message: string }>(
  stage: Stage,
  failures: readonly Failure[],
): Failure | undefined {
  return stillRecurring(failures).findLast(({ message }) => !knownError(stage, message)?.isVague) ?? failures.at(-1);
}

/** `failure` says what fails. `look` is the step that finds out more, which is all there is for an unknown error. */
export function wordsForError(stage: Stage, error: string, failure: string, look: Step): Partial<Words> {
  const known = knownError(stage, error);
  if (!known) return { summary: failure, steps: [step("Fix what the error reports."), look] };
  const { cause, steps, next, unsafe } = known;
  return { summary: `${failure} ${cause}`, steps: [...steps, look], ...(next && { next }), ...(unsafe && { unsafe }) };
}
