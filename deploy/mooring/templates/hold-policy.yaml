{{- if include "mooring.holds" . }}
{{- $detach := list . "hold-detach" }}
{{- $attach := list . "hold-attach" }}
{{- $isController := printf "request.userInfo.username in %s" (toJson .Values.guard.controllerUsers) }}
{{- /* The guard learns whether a policy is in force by having this refused. */}}
{{- $isProbe := "(request.dryRun && request.name == 'mooring-hold-probe')" }}
{{- $slots := list }}
{{- range until 32 }}{{ $slots = append $slots (print "slot-" .) }}{{ end }}
# Refuses Kubernetes' attach/detach controller the deletion of a VolumeAttachment that the guard holds.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "mooring.clusterMetadata" $detach | nindent 2 }}
spec:
  failurePolicy: Fail
  paramKind: { apiVersion: v1, kind: Node }
  matchConstraints:
    resourceRules:
      - { apiGroups: [storage.k8s.io], apiVersions: [v1], operations: [CREATE, DELETE], resources: [volumeattachments] }
  matchConditions:
    - name: controller
      expression: {{ printf "request.operation == 'DELETE' ? %s : %s" $isController $isProbe | quote }}
  variables:
    - { name: held, expression: "request.operation == 'DELETE' ? oldObject : object" }
    - { name: taints, expression: "params.?spec.?taints.orValue([])" }
    # Azure's cloud controller taints hibernated machines too, so its taint is nobody's word.
    - name: azureTaints
      expression: >-
        params.?spec.?providerID.orValue('').startsWith('azure://') &&
        (variables.taints.exists(t, t.key == 'node.cloudprovider.kubernetes.io/shutdown') ||
        params.?status.?conditions.orValue([]).exists(c, c.type == 'Ready' && c.status == 'True'))
    - name: vouched
      expression: >-
        params != null && params.metadata.name == variables.held.spec.nodeName &&
        variables.taints.exists(t, t.key == 'node.kubernetes.io/out-of-service' && t.?value.orValue('') != 'mooring' &&
        !(variables.azureTaints && t.?value.orValue('') == '' && t.effect == 'NoExecute'))
  validations:
    - expression: >-
        variables.vouched || has(variables.held.metadata.deletionTimestamp) ||
        variables.held.metadata.?annotations[?'mooring/ignore'].orValue('') == 'true'
      reason: Forbidden
      message: mooring holds this disk on its machine, which may still have it mounted
      messageExpression: >-
        'mooring holds this disk on ' + variables.held.spec.nodeName + ', which may still have it mounted. ' +
        'Stop that machine or unmount the disk. To end the hold at the risk of the data: ' +
        'kubectl label volumeattachment ' + variables.held.metadata.name + ' mooring/hold=off --overwrite'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "mooring.clusterMetadata" $detach | nindent 2 }}
spec:
  policyName: {{ include "mooring.name" $detach }}
  validationActions: [Deny]
  matchResources:
    objectSelector:
      matchExpressions:
        - { key: mooring/hold, operator: Exists }
        - { key: mooring/hold, operator: NotIn, values: {{ append $slots "off" | toJson }} }
{{- /*
A policy cannot look a Node up by name, and runs once for each Node that its binding selects. Only a binding that
selects one Node can both yield to that Node's taint and go on refusing once the Node is deleted.
*/}}
{{- range $slots }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "mooring.clusterMetadata" (list $ (print "hold-" .)) | nindent 2 }}
spec:
  policyName: {{ include "mooring.name" $detach }}
  validationActions: [Deny]
  matchResources:
    objectSelector: { matchLabels: { mooring/hold: {{ . }} } }
  paramRef:
    selector: { matchLabels: { mooring/hold-slot: {{ . }} } }
    parameterNotFoundAction: Deny
{{- end }}
---
# Once a detach has been refused, that controller no longer keeps the volume from other nodes. This does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "mooring.clusterMetadata" $attach | nindent 2 }}
spec:
  failurePolicy: Fail
  paramKind: { apiVersion: storage.k8s.io/v1, kind: VolumeAttachment }
  matchConstraints:
    resourceRules:
      - { apiGroups: [storage.k8s.io], apiVersions: [v1], operations: [CREATE], resources: [volumeattachments] }
  matchConditions:
    - name: controller
      expression: {{ printf "%s || %s" $isController $isProbe | quote }}
  variables:
    - name: sameVolume
      expression: >-
        has(object.spec.source.persistentVolumeName)
        ? object.spec.source.?persistentVolumeName == params.spec.source.?persistentVolumeName
        : object.spec.attacher == params.spec.attacher &&
        object.spec.source.?inlineVolumeSpec.?csi.?volumeHandle == params.spec.source.?inlineVolumeSpec.?csi.?volumeHandle
  validations:
    # Only the guard's probe comes with no parameter.
    - expression: params != null
      reason: Forbidden
      message: mooring holds are in force
    # A detach that was allowed and has failed may never succeed, and Kubernetes alone would not wait for it.
    - expression: >-
        params == null || !variables.sameVolume || object.spec.nodeName == params.spec.nodeName ||
        (has(params.metadata.deletionTimestamp) && params.?status.?detachError.hasValue()) ||
        params.metadata.?annotations[?'mooring/ignore'].orValue('') == 'true'
      reason: Forbidden
      message: mooring holds this disk on another machine, which may still have it mounted
      messageExpression: >-
        params.metadata.?labels[?'mooring/hold'].orValue('off') == 'off' || has(params.metadata.deletionTimestamp)
        ? 'mooring holds this disk back until it has been detached from ' + params.spec.nodeName
        : 'mooring holds this disk on ' + params.spec.nodeName + ', which may still have it mounted. ' +
        'Stop that machine or unmount the disk. To end the hold at the risk of the data: ' +
        'kubectl label volumeattachment ' + params.metadata.name + ' mooring/hold=off --overwrite'
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "mooring.clusterMetadata" $attach | nindent 2 }}
spec:
  policyName: {{ include "mooring.name" $attach }}
  validationActions: [Deny]
  paramRef:
    selector: { matchLabels: { mooring/exclusive: "true" } }
    parameterNotFoundAction: Allow
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "mooring.clusterMetadata" (list . "hold-probe") | nindent 2 }}
spec:
  policyName: {{ include "mooring.name" $attach }}
  validationActions: [Deny]
  matchResources:
    objectSelector: { matchLabels: { mooring/probe: "true" } }
{{- end }}
