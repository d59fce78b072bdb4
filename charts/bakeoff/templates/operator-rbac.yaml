{{- $scope := ternary "" "Cluster" .Values.singleNamespace }}
{{- $prefix := include "bakeoff.prefix" . -}}
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "bakeoff.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $scope }}Role
metadata:
  name: bakeoff-operator
  {{- if .Values.singleNamespace }}
  namespace: {{ .Release.Namespace }}
  {{- end }}
rules:
  - {apiGroups: [bakeoff.dev], resources: [experiments, judges], verbs: [get, list, watch]}
  - {apiGroups: [bakeoff.dev], resources: [trials], verbs: [list, watch, create, delete]}
  - {apiGroups: [bakeoff.dev], resources: [experiments/status, judges/status, trials/status], verbs: [patch]}
  - {apiGroups: [bakeoff.dev], resources: [spendquotas], verbs: [list, watch]}
  - {apiGroups: [bakeoff.dev], resources: [spendquotas/status], verbs: [patch]}
  - {apiGroups: [bakeoff.dev], resources: [readtickets, prunetickets], verbs: [get, list, delete]}
  - {apiGroups: [batch], resources: [jobs], verbs: [get, list, watch, create, delete]}
  - {apiGroups: [ray.io], resources: [rayjobs], verbs: [get, list, create, delete]}
  - {apiGroups: [ray.io], resources: [rayclusters], verbs: [get]}
  - {apiGroups: [""], resources: [pods], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch, create, update, delete]}
  - {apiGroups: [""], resources: [events], verbs: [list, create]}
  # To wait for rollouts behind the Services that variants call.
  - {apiGroups: [""], resources: [services], verbs: [list]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, daemonsets], verbs: [list]}
  # Evidence belongs to a namespace's UID.
  - {apiGroups: [""], resources: [namespaces], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $scope }}RoleBinding
metadata:
  name: bakeoff-operator
  {{- if .Values.singleNamespace }}
  namespace: {{ .Release.Namespace }}
  {{- end }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: {{ $scope }}Role, name: bakeoff-operator}
subjects:
  - {kind: ServiceAccount, name: bakeoff-operator, namespace: {{ .Release.Namespace }}}
---
# A TokenReview and a ClusterModel have no namespace, so even a single-namespace release needs this.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $prefix }}-token-review
rules:
  - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
  - {apiGroups: [bakeoff.dev], resources: [clustermodels], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $prefix }}-token-review
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $prefix }}-token-review}
subjects:
  - {kind: ServiceAccount, name: bakeoff-operator, namespace: {{ .Release.Namespace }}}
