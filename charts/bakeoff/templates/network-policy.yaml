{{- if .Values.networkPolicy.enabled }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "bakeoff.metadata" . | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "bakeoff.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: api}]
      {{- with .Values.networkPolicy.apiFrom }}
      from:
        {{- range $label, $value := dict "managed-by" "bakeoff" "name" "bakeoff-gateway" }}
        - podSelector: {matchLabels: {app.kubernetes.io/{{ $label }}: {{ $value }}}}
          {{- if not $.Values.singleNamespace }}
          namespaceSelector: {}
          {{- end }}
        {{- end }}
        {{- toYaml . | nindent 8 }}
      {{- end }}
    {{- with .Values.networkPolicy.metricsFrom }}
    - ports: [{port: metrics}]
      from: {{ toJson . }}
    {{- end }}
{{- end }}
