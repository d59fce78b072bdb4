# The leader labels its own pod, so that the Service sends to it alone.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: bakeoff-leader
  namespace: {{ .Release.Namespace }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: bakeoff-leader
  namespace: {{ .Release.Namespace }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bakeoff-leader}
subjects:
  - {kind: ServiceAccount, name: bakeoff-operator, namespace: {{ .Release.Namespace }}}
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "bakeoff.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "bakeoff.selector" . | nindent 6 }}
{{- end }}
