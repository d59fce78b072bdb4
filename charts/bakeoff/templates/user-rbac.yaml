{{- range $role := list "view" "edit" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "bakeoff.prefix" $ }}-{{ $role }}
  {{- if $.Values.rbac.aggregate }}
  labels: {rbac.authorization.k8s.io/aggregate-to-{{ $role }}: "true"}
  {{- end }}
rules:
  - {apiGroups: [bakeoff.dev], resources: [experiments, judges, trials], verbs: [get, list, watch]}
  # As with a ResourceQuota, a team may read these and not write them.
  - {apiGroups: [bakeoff.dev], resources: [spendquotas, clustermodels], verbs: [get, list, watch]}
  - {apiGroups: [bakeoff.dev], resources: [readtickets], verbs: [create]}
  {{- if eq $role "edit" }}
  - apiGroups: [bakeoff.dev]
    resources: [experiments, judges, trials]
    verbs: [create, update, patch, delete, deletecollection]
  - {apiGroups: [bakeoff.dev], resources: [prunetickets], verbs: [create]}
  {{- end }}
---
{{- end }}
# Anyone may knock. Only a ticket, or a runner's token, gets an answer.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bakeoff-api
  namespace: {{ .Release.Namespace }}
rules:
  - apiGroups: [""]
    resources: [services/proxy]
    resourceNames: ["bakeoff-operator:api", "http:bakeoff-operator:api"]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bakeoff-api
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bakeoff-api}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
---
# To know that a verdict is not an old one, `bakeoff wait` reads the ClusterModels that it rests on. They hold no key.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "bakeoff.prefix" $ }}-get-models
rules:
  - {apiGroups: [bakeoff.dev], resources: [clustermodels], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "bakeoff.prefix" $ }}-get-models
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "bakeoff.prefix" $ }}-get-models}
subjects:
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: "system:authenticated"}
