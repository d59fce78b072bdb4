{{- with .Values.monitoring }}
{{- if .serviceMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- include "gateway.metadata" $ | nindent 2 }}
  {{- with .labels }}{{ toYaml . | nindent 4 }}{{ end }}
spec:
  selector:
    matchLabels: {{- include "gateway.selector" $ | nindent 6 }}
  endpoints:
    - {port: metrics, interval: {{ .serviceMonitor.interval }}}
{{- end }}
{{- end }}
