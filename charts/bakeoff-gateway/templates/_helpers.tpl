{{- define "gateway.source" -}}
{{ .Values.source | default .Release.Name }}
{{- end }}

{{- define "gateway.selector" -}}
app.kubernetes.io/name: bakeoff-gateway
app.kubernetes.io/instance: {{ quote .Release.Name }}
{{- end }}

{{- define "gateway.metadata" -}}
name: {{ .Release.Name }}-gateway
namespace: {{ quote .Release.Namespace }}
labels: {{- include "gateway.selector" . | nindent 2 }}
{{- end }}

{{- define "gateway.settings" -}}
{{- with .Values }}
{{- if eq (empty .upstream) (not .mirror) }}
{{- fail "Set exactly one of upstream (for a proxy) and mirror=true." }}
{{- end }}
source: {{ include "gateway.source" $ | quote }}
upstream: {{ .upstream | default nil | toJson }}
mirror: {{ .mirror }}
host: ""
metricsPort: 9090
conversationHeader: {{ quote .conversationHeader }}
redact: {{ toJson .redact }}
patterns: {{ toJson .patterns }}
linger: {{ .lingerSeconds }}
drain: {{ .drainSeconds }}
{{- end }}
{{- end }}
