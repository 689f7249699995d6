// Commands to paste, and steps that several findings share.
// Every word that comes from a cluster is quoted, and none needs access to the control plane.

import type { Placement } from "../attachment/placement.ts";
import { AWS_COVERAGE, ebsVolumeId, isInstanceId } from "../evidence/clouds/aws.ts";
import { AZURE_COVERAGE } from "../evidence/clouds/azure.ts";
import { azureResource } from "../evidence/clouds/azure-ids.ts";
import { GCE_COVERAGE, type GceResource, parseResource } from "../evidence/clouds/gce.ts";
import { machineKeyOf } from "../evidence/power.ts";
import type { PodFacts } from "../facts/objects.ts";
import { ANNOTATION } from "../facts/records.ts";
import { diskDriverOf, EBS_DRIVER, GCE_DRIVER, UNSPECIFIED } from "../volumes/identity.ts";
import { attacherLeaseName } from "../volumes/names.ts";
import { UNKNOWN_CLUSTER_ID } from "./address.ts";
import type { Found, Subject } from "./entry.ts";
import { seenAttachment } from "./evidence.ts";
import { nameOf, namespaceOf, quoted } from "./text.ts";
import { aside, podStep, type Step, step } from "./words.ts";

export const FULL_DUMP = "kubectl get nodes,pods,pvc,pv,volumeattachments,csinodes,csidrivers,sc,events -A -o yaml";
export const SHOW_ZONES = "kubectl get nodes -L topology.kubernetes.io/zone";
export const UNMOUNT_LOG = "journalctl -u kubelet --since -10min | grep -i unmount";

export function inNamespace(key: string, verb: string): string {
  return `kubectl -n ${quoted(namespaceOf(key))} ${verb} ${quoted(nameOf(key))}`;
}

export function deletePods(pods: readonly PodFacts[], flags = ""): readonly string[] {
  return pods.map(({ key }) => inNamespace(key, "delete pod") + flags);
}

export function describePods(pods: readonly { readonly key: string }[]): readonly string[] {
  return pods.map(({ key }) => inNamespace(key, "describe pod"));
}

export function attachmentCommand({ placement }: Subject, verb: string, flags = ""): string | undefined {
  const attachment = placement && seenAttachment(placement);
  return attachment && `kubectl ${verb} volumeattachment ${quoted(attachment.key)}${flags}`;
}

export function dropFinalizers(found: Subject): string | undefined {
  return attachmentCommand(found, "patch", ` --type=merge -p '{"metadata":{"finalizers":null}}'`);
}

/** An operator's word that the machine is off, for a volume whose Node is gone or is now another machine's. */
export function sayOff({ attachment, heldThrough }: Placement): string {
  return heldThrough
    ? `kubectl annotate pv ${quoted(heldThrough.key)} ${ANNOTATION.holder}-`
    : `kubectl annotate volumeattachment ${quoted(attachment?.key ?? "")} ${ANNOTATION.nodeIsOff}=true --overwrite`;
}

/** The annotation names this run of the kubelet, so that it does not vouch for a mount that a later run forgets. */
export function sayUnmounted({ attachment, heldThrough, nodeView: { node } }: Placement): string | undefined {
  const object = attachment ? `volumeattachment ${quoted(attachment.key)}` : `pv ${quoted(heldThrough?.key ?? "")}`;
  return node && `kubectl annotate ${object} --overwrite ${ANNOTATION.foundUnmounted}=${quoted(node.kubelet.id)}`;
}

export function retain(pvName: string): string {
  return `kubectl patch pv ${quoted(pvName)} -p '{"spec":{"persistentVolumeReclaimPolicy":"Retain"}}'`;
}

/** Lets a Released PV be bound again: to a claim of the old one's name, or without its claimRef to any. */
export function freePv(pvName: string, field: "claimRef/uid" | "claimRef" = "claimRef/uid"): string {
  return `kubectl patch pv ${quoted(pvName)} --type=json -p '[{"op":"remove","path":"/spec/${field}"}]'`;
}

export function describeClaim(key: string): string {
  return inNamespace(key, "describe pvc");
}

export const READ_CONTROLLER_LOG: Step = step("For more, read the log of the driver's controller.");

export function findPods(nodeName: string, flags: string): string {
  return `kubectl get pods -A ${flags} --field-selector ${quoted(`spec.nodeName=${nodeName}`)}`;
}

export function movePods({ nodeName, placement, pods }: Found, why: string): Step {
  const text = `${why} cordon the node and delete the pods. Uncordon it afterwards.`;
  return podStep(text, `kubectl cordon ${quoted(nodeName)}`, ...deletePods(placement?.pods ?? pods));
}

export function readDriverLog({ volume, placement }: Subject): Step {
  const lease = volume && quoted(`metadata.name=${attacherLeaseName(volume.driver)}`);
  return placement?.driver
    ? step("Read the log of the driver's controller container.")
    : step(
        "Read the log of the driver's controller, which holds the attacher's Lease:",
        lease && `kubectl get leases -A --field-selector ${lease}`,
      );
}

export function repair(found: Subject, withCloud = false): string {
  const name = found.pv?.key || found.volume?.handle;
  const filter = name ? `--volume ${quoted(name)}` : `--node ${quoted(found.nodeName)}`;
  const cloud = withCloud && cloudOf(found);
  return `mooring repair ${filter}${cloud ? ` --cloud ${cloud} ${UNKNOWN_CLUSTER_ID}` : ""}`;
}

export function cloudOf({ volume }: Subject): "aws" | "gce" | undefined {
  if (volume && diskDriverOf(volume.driver) === EBS_DRIVER) return "aws";
  return volume?.driver === GCE_DRIVER ? "gce" : undefined;
}

/** The machine that has the volume, by its cloud's name for it, else its driver's. */
export function machineOf({ placement, orphan }: Subject): string | undefined {
  if (!placement) return undefined;
  const keys = [AWS_COVERAGE, GCE_COVERAGE, AZURE_COVERAGE].map((coverage) =>
    machineKeyOf(placement, placement.state, coverage, placement.policy.mode),
  );
  const isOneMachine = (key: string | undefined): boolean => key !== undefined && !key.includes(" ");
  return keys.find(isOneMachine) ?? placement.attachment?.nodeId ?? orphan?.nodeId;
}

function gcloudPlace({ project, scope, location }: GceResource): string {
  const where = location === UNSPECIFIED ? "" : ` --${scope === "zones" ? "zone" : "region"} ${location}`;
  return where + (project === UNSPECIFIED ? "" : ` --project ${project}`);
}

function azureCommand(machine: string, verb: string): string | undefined {
  const found = azureResource(machine, "machine");
  if (!found) return undefined;
  const { subscription, group, scaleSet, name } = found;
  const which =
    scaleSet === undefined
      ? `vm ${verb} -n ${name}`
      : `vmss ${verb} -n ${scaleSet} --instance-id${verb === "deallocate" ? "s" : ""} ${name}`;
  return `az ${which} -g ${quoted(group)} --subscription ${subscription}`;
}

export function showPower(found: Subject): string | undefined {
  const machine = machineOf(found) ?? "";
  if (isInstanceId(machine)) {
    return `aws ec2 describe-instances --instance-ids ${machine} --query 'Reservations[].Instances[].[State.Name,StateReason.Code]'`;
  }
  const instance = parseResource(machine, "instances");
  if (!instance) return azureCommand(machine, "get-instance-view");
  return `gcloud compute instances describe ${instance.name}${gcloudPlace(instance)} --format 'value(status)'`;
}

export function stopMachine(found: Subject): string | undefined {
  const machine = machineOf(found) ?? "";
  if (isInstanceId(machine)) return `aws ec2 stop-instances --instance-ids ${machine}`;
  const instance = parseResource(machine, "instances");
  return instance
    ? `gcloud compute instances stop ${instance.name}${gcloudPlace(instance)}`
    : azureCommand(machine, "deallocate");
}

function gceDiskOf({ volume }: Subject): GceResource | undefined {
  return volume?.driver === GCE_DRIVER ? parseResource(volume.handle, "disks") : undefined;
}

function ebsIdOf({ volume }: Subject): string | undefined {
  return volume && diskDriverOf(volume.driver) === EBS_DRIVER ? ebsVolumeId(volume.handle) : undefined;
}

export function showDisk(found: Subject): string | undefined {
  const id = ebsIdOf(found);
  if (id) return `aws ec2 describe-volumes --volume-ids ${id} --query 'Volumes[].[State,Attachments]'`;
  const managed = azureResource(found.volume?.handle, "disk");
  if (managed) return `az disk show --ids ${quoted(managed.id)} --query '[diskState,managedBy]'`;
  const disk = gceDiskOf(found);
  return disk && `gcloud compute disks describe ${disk.name}${gcloudPlace(disk)} --format 'value(status,users)'`;
}

export function detachDisk(found: Subject, machine = machineOf(found) ?? ""): string | undefined {
  const id = ebsIdOf(found);
  if (id && isInstanceId(machine)) return `aws ec2 detach-volume --volume-id ${id} --instance-id ${machine}`;
  const disk = gceDiskOf(found);
  const instance = parseResource(machine, "instances");
  if (!disk || !instance) return undefined;
  const scope = disk.scope === "regions" ? " --disk-scope regional" : "";
  return `gcloud compute instances detach-disk ${instance.name} --disk ${disk.name}${scope}${gcloudPlace(instance)}`;
}

const LISTINGS = {
  aws: ["aws ec2 describe-volumes --output json", "aws ec2 describe-instances --output json"],
  gce: ["gcloud compute disks list --format json", "gcloud compute instances list --format json"],
  azure: [
    "az disk list -g GROUP -o json",
    "az vmss list-instances -g GROUP -n SCALE_SET --expand instanceView -o json",
  ],
};

/** The step that turns a suspicion about a disk into a fact. None where it is one already. */
export function confirmAtProvider(found: Found): readonly Step[] {
  if (!found.suspected) return [];
  const cloud = found.volume?.driver === AZURE_COVERAGE.driver ? "azure" : cloudOf(found);
  if (!cloud) return [step("To be sure, look up at the provider whether the disk exists and which machines have it.")];
  const [disks, machines] = LISTINGS[cloud];
  const doctor = "mooring dump | mooring doctor -f - -f disks.json -f machines.json";
  const text = "To be sure, give doctor the provider's listings:";
  return [aside(text, `${disks} > disks.json`, `${machines} > machines.json`, doctor)];
}
