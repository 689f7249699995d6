{{/* Those that take a list are given the chart's context and a component's name. */}}

{{- define "mooring.name" -}}
{{ (first .).Release.Name }}-{{ last . }}
{{- end }}

{{- define "mooring.selector" -}}
app.kubernetes.io/name: mooring
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{- define "mooring.clusterMetadata" -}}
name: {{ include "mooring.name" . }}
labels:
  {{- include "mooring.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
{{- end }}

{{- define "mooring.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "mooring.clusterMetadata" . }}
{{- end }}

{{- define "mooring.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "mooring.name" . }}
    namespace: {{ (first .).Release.Namespace | quote }}
{{- end }}

{{/* The third item is Role or ClusterRole. */}}
{{- define "mooring.grant" -}}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ last . }}, name: {{ include "mooring.name" (initial .) }} }
{{ include "mooring.subjects" (initial .) }}
{{- end }}

{{- define "mooring.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end }}

{{- define "mooring.account" -}}
serviceAccountName: {{ include "mooring.name" . }}
imagePullSecrets:
  {{- range (first .).Values.image.pullSecrets }}
  - name: {{ quote . }}
  {{- else }} []
  {{- end }}
{{- end }}

{{- define "mooring.linux" -}}
nodeSelector: {{ merge (deepCopy .) (dict "kubernetes.io/os" "linux") | toJson }}
{{- end }}

{{- define "mooring.unprivilegedPod" -}}
securityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile: { type: RuntimeDefault }
{{- end }}

{{- define "mooring.unprivileged" -}}
securityContext: { allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: { drop: [ALL] } }
{{- end }}

{{- define "mooring.probes" -}}
ports:
  - { name: http, containerPort: 8080 }
livenessProbe: { httpGet: { path: /healthz, port: http }, timeoutSeconds: 5, failureThreshold: 6 }
readinessProbe: { httpGet: { path: /readyz, port: http }, timeoutSeconds: 5 }
{{- end }}

{{- define "mooring.pause" -}}
{{ .Release.Name }}-pause
{{- end }}

{{/* Empty when the release has no agent. */}}
{{- define "mooring.hasAgent" -}}
{{- $isDryRun := and (eq .Values.mode "guard") .Values.guard.dryRun }}
{{- if ternary (not $isDryRun) .Values.agent.enabled (eq (toString .Values.agent.enabled) "auto") }}true{{ end }}
{{- end }}

{{/* Empty unless the release is a guard that holds disks. */}}
{{- define "mooring.holds" -}}
{{- $guard := .Values.guard }}
{{- if and (eq .Values.mode "guard") (not $guard.dryRun) (or (not $guard.actions) (has "hold" $guard.actions)) }}true{{ end }}
{{- end }}
