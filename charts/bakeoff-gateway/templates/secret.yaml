{{- if not .Values.redactionKeySecret }}
{{- $present := lookup "v1" "Secret" .Release.Namespace (printf "%s-gateway" .Release.Name) }}
# Replicas and restarts share it, so that equal details are always replaced alike.
apiVersion: v1
kind: Secret
metadata: {{- include "gateway.metadata" . | nindent 2 }}
data:
  key: {{ dig "data" "key" (randAlphaNum 48 | b64enc) $present | quote }}
{{- end }}
