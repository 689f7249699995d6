// Commands to paste. Every word that comes from a cluster is quoted, and none needs access to the control plane.
import { AWS_COVERAGE, ebsVolumeId, isInstanceId } from "../../core/evidence/clouds/aws.ts";
import { AZURE_COVERAGE } from "../../core/evidence/clouds/azure.ts";
import { azureResource } from "../../core/evidence/clouds/azure-ids.ts";
import { GCE_COVERAGE, type GceResource, parseResource } from "../../core/evidence/clouds/gce.ts";
import { machineKeyOf } from "../../core/evidence/power.ts";
import type { PodFacts } from "../../core/facts/objects.ts";
import { quoted } from "../../core/findings/shell.ts";
import { EBS_DRIVER, GCE_DRIVER, UNSPECIFIED } from "../../core/volumes/identity.ts";
import { seenAttachment } from "../checks/assume.ts";
import type { Case } from "../checks/case.ts";
import type { Step } from "../checks/report.ts";
import { nameOf, namespaceOf } from "../snapshot.ts";
import { step } from "./advice.ts";

export const FULL_DUMP = "kubectl get nodes,pods,pvc,pv,volumeattachments,csinodes,csidrivers,events -A -o yaml";

export function inNamespace(key: string, verb: string): string {
  return `kubectl -n ${quoted(namespaceOf(key))} ${verb} ${quoted(nameOf(key))}`;
}

export function deletePods(pods: readonly PodFacts[], flags = ""): readonly string[] {
  return pods.map(({ key }) => inNamespace(key, "delete pod") + flags);
}

export function attachmentCommand({ placement }: Case, verb: string, flags = ""): string | undefined {
  const attachment = placement && seenAttachment(placement);
  return attachment && `kubectl ${verb} volumeattachment ${quoted(attachment.key)}${flags}`;
}

export function podsOnNode({ nodeName }: Case): string {
  return `kubectl get pods -A -o wide --field-selector ${quoted(`spec.nodeName=${nodeName}`)}`;
}

export function moveAway({ nodeName, placement, pods }: Case): readonly string[] {
  const there = placement?.pods ?? pods;
  return [`kubectl cordon ${quoted(nodeName)}`, ...deletePods(there)];
}

export function repair(found: Case, withCloud = false): string {
  const name = found.pv?.key || found.volume?.handle;
  const filter = name ? `--volume ${quoted(name)}` : `--node ${quoted(found.nodeName)}`;
  const cloud = withCloud && cloudOf(found);
  return `mooring repair ${filter}${cloud ? ` --cloud ${cloud} --cluster-id CLUSTER` : ""}`;
}

export function cloudOf({ volume }: Case): "aws" | "gce" | undefined {
  return volume?.driver === EBS_DRIVER ? "aws" : volume?.driver === GCE_DRIVER ? "gce" : undefined;
}

/** The machine that has the volume, by its cloud's name for it, else its driver's. */
export function machineOf({ placement }: Case): string | undefined {
  if (!placement) return undefined;
  const keys = [AWS_COVERAGE, GCE_COVERAGE, AZURE_COVERAGE].map((coverage) =>
    machineKeyOf(placement, placement.history, coverage),
  );
  const isOneMachine = (key: string | undefined): boolean => key !== undefined && !key.includes(" ");
  return keys.find(isOneMachine) ?? placement.attachment?.nodeId ?? placement.history.orphan?.nodeId;
}

function placeOf({ project, scope, location }: GceResource): string {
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

export function showPower(found: Case): string | undefined {
  const machine = machineOf(found) ?? "";
  if (isInstanceId(machine)) {
    return `aws ec2 describe-instances --instance-ids ${machine} --query 'Reservations[].Instances[].[State.Name,StateReason.Code]'`;
  }
  const instance = parseResource(machine, "instances");
  if (!instance) return azureCommand(machine, "get-instance-view");
  return `gcloud compute instances describe ${instance.name}${placeOf(instance)} --format 'value(status)'`;
}

export function stopMachine(found: Case): string | undefined {
  const machine = machineOf(found) ?? "";
  if (isInstanceId(machine)) return `aws ec2 stop-instances --instance-ids ${machine}`;
  const instance = parseResource(machine, "instances");
  return instance
    ? `gcloud compute instances stop ${instance.name}${placeOf(instance)}`
    : azureCommand(machine, "deallocate");
}

function gceDiskOf({ volume }: Case): GceResource | undefined {
  return volume?.driver === GCE_DRIVER ? parseResource(volume.handle, "disks") : undefined;
}

function ebsIdOf({ volume }: Case): string | undefined {
  return volume?.driver === EBS_DRIVER ? ebsVolumeId(volume.handle) : undefined;
}

export function showDisk(found: Case): string | undefined {
  const id = ebsIdOf(found);
  if (id) return `aws ec2 describe-volumes --volume-ids ${id} --query 'Volumes[].[State,Attachments]'`;
  const managed = azureResource(found.volume?.handle, "disk");
  if (managed) return `az disk show --ids ${quoted(managed.id)} --query '[diskState,managedBy]'`;
  const disk = gceDiskOf(found);
  return disk && `gcloud compute disks describe ${disk.name}${placeOf(disk)} --format 'value(status,users)'`;
}

export function detachDisk(found: Case): string | undefined {
  const machine = machineOf(found) ?? "";
  const id = ebsIdOf(found);
  if (id && isInstanceId(machine)) return `aws ec2 detach-volume --volume-id ${id} --instance-id ${machine}`;
  const disk = gceDiskOf(found);
  const instance = parseResource(machine, "instances");
  if (!disk || !instance) return undefined;
  const scope = disk.scope === "regions" ? " --disk-scope regional" : "";
  return `gcloud compute instances detach-disk ${instance.name} --disk ${disk.name}${scope}${placeOf(instance)}`;
}

const LISTINGS = {
  aws: ["aws ec2 describe-volumes --output json", "aws ec2 describe-instances --output json"],
  gce: ["gcloud compute disks list --format json", "gcloud compute instances list --format json"],
  azure: [
    "az disk list -g GROUP -o json",
    "az vmss list-instances -g GROUP -n SCALE_SET --expand instanceView -o json",
  ],
};

/** The step that turns a suspicion about a disk into a fact. */
export function settleAtProvider(found: Case): Step {
  const cloud = found.volume?.driver === AZURE_COVERAGE.driver ? "azure" : cloudOf(found);
  if (!cloud)
    return step("To be sure, look up at the storage provider whether the disk exists and which machines have it.");
  const [disks, machines] = LISTINGS[cloud];
  return step(
    "To be sure, give doctor the provider's listings:",
    `${disks} > disks.json`,
    `${machines} > machines.json`,
    "mooring dump | mooring doctor -f - -f disks.json -f machines.json",
  );
}
