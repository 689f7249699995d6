# For people and machine managers. Nobody is bound to these until you say so.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "mooring.clusterMetadata" (list . "doctor") | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [nodes, pods, persistentvolumeclaims, persistentvolumes, events], verbs: [list] }
  - { apiGroups: [""], resources: [namespaces], verbs: [get] }
  - { apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, storageclasses, volumeattachments], verbs: [list] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list] }
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "mooring.clusterMetadata" (list . "drain") | nindent 2 }}
rules:
  - { apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch] }
  - { apiGroups: [""], resources: [pods], verbs: [list, watch, delete] }
  - { apiGroups: [""], resources: [pods/eviction], verbs: [create] }
  - { apiGroups: [""], resources: [persistentvolumeclaims, persistentvolumes], verbs: [list, watch] }
  - { apiGroups: [storage.k8s.io], resources: [csidrivers, csinodes, volumeattachments], verbs: [list, watch] }
  - { apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch] }
  - { apiGroups: [apps], resources: [daemonsets, statefulsets, replicasets], verbs: [get] }
  - { apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get] }
