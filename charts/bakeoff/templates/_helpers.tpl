{{- define "bakeoff.selector" -}}
app.kubernetes.io/name: bakeoff
app.kubernetes.io/component: operator
{{- end }}

{{- define "bakeoff.labels" -}}
{{ include "bakeoff.selector" . }}
app.kubernetes.io/instance: {{ .Release.Name }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
{{- end }}

{{/* The CLI finds the operator by this name, so a namespace holds one release. */}}
{{- define "bakeoff.metadata" -}}
name: bakeoff-operator
namespace: {{ .Release.Namespace }}
labels: {{- include "bakeoff.labels" . | nindent 2 }}
{{- end }}

{{/* The start of each cluster-wide name. Releases that serve one namespace each can share a cluster. */}}
{{- define "bakeoff.prefix" -}}
bakeoff{{ if .Values.singleNamespace }}-{{ .Release.Namespace }}{{ end }}
{{- end }}

{{- define "bakeoff.image" -}}
"{{ .repository }}:{{ .tag }}{{ with .digest }}@{{ . }}{{ end }}"
{{- end }}

{{- define "bakeoff.tracing" -}}
{{- $headers := list }}
{{- range $name, $value := .headers }}
{{- $headers = append $headers (printf "%s=%s" $name (urlquery $value | replace "+" "%20")) }}
{{- end -}}
OTEL_EXPORTER_OTLP_ENDPOINT: {{ quote .endpoint }}
OTEL_EXPORTER_OTLP_HEADERS: {{ join "," $headers | quote }}
OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT: {{ quote .content }}
{{- end }}

{{- define "bakeoff.settings" -}}
url: http://bakeoff-operator.{{ .Release.Namespace }}.svc:8080
namespace: {{ ternary .Release.Namespace nil .Values.singleNamespace | toJson }}
retention: {{ .Values.store.retention | default nil | toJson }}
stallAfter: {{ toJson .Values.stallAfter }}
{{- with .Values.runner }}
runner:
  image: {{ include "bakeoff.image" .image }}
  imagePullPolicy: {{ .image.pullPolicy }}
  resources: {{ .resources | default dict | toJson }}
  runAsUser: {{ toJson .runAsUser }}
  idle: {{ .idle }}
  defaults: {{ .defaults | default dict | toJson }}
  {{- if $.Values.tracing.endpoint }}
  env: {{- include "bakeoff.tracing" $.Values.tracing | nindent 4 }}
  {{- end }}
  ray:
    image: {{ include "bakeoff.image" .ray.image }}
    imagePullPolicy: {{ .ray.image.pullPolicy }}
    headResources: {{ .ray.headResources | default dict | toJson }}
    workerResources: {{ .ray.workerResources | default dict | toJson }}
{{- end }}
{{- end }}
