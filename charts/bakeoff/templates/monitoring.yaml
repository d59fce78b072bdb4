{{- with .Values.monitoring }}
{{- if .serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "bakeoff.metadata" $ | nindent 2 }}
  {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "bakeoff.selector" $ | nindent 6 }}
  endpoints:
    - port: metrics
      interval: {{ .serviceMonitor.interval }}
      # `namespace` must stay the Experiment's, and not become the operator's.
      honorLabels: true
{{- end }}
{{- if .alerts.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- include "bakeoff.metadata" $ | nindent 2 }}
  {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec: {{- $.Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .dashboards.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "bakeoff.prefix" $ }}-dashboards
  namespace: {{ .dashboards.namespace | default $.Release.Namespace | quote }}
  labels: {{- include "bakeoff.labels" $ | nindent 4 }}
    {{- with .dashboards.labels }}{{ toYaml . | nindent 4 }}{{ end }}
data: {{- ($.Files.Glob "files/dashboards/*.json").AsConfig | nindent 2 }}
{{- end }}
{{- end }}
