{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "gateway.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "gateway.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: http}]
      from: {{ toJson .Values.networkPolicy.from }}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports: [{port: metrics}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
