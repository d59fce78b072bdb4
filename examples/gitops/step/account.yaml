apiVersion: v1
kind: ServiceAccount
metadata: {name: bakeoff-gate}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: bakeoff-gate}
rules:
  - {apiGroups: [bakeoff.dev], resources: [experiments, judges], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bakeoff-gate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bakeoff-gate}
subjects: [{kind: ServiceAccount, name: bakeoff-gate}]
