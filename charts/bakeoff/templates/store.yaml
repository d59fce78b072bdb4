{{- if not (or .Values.store.postgres.secret .Values.store.volume.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata: {{- include "bakeoff.metadata" . | nindent 2 }}
  annotations: {helm.sh/resource-policy: keep}
spec:
  accessModes: [ReadWriteOnce]
  {{- with .Values.store.volume.storageClassName }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ quote .Values.store.volume.size }}}
{{- end }}
