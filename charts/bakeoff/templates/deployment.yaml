{{- $postgres := .Values.store.postgres -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "bakeoff.metadata" . | nindent 2 }}
spec:
  # Only one may drive the store at a time.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {{- include "bakeoff.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "bakeoff.labels" . | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: bakeoff-operator
      enableServiceLinks: false
      {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{ merge (deepCopy (.Values.podSecurityContext | default dict)) $restricted | toJson }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      containers:
        - name: operator
          image: {{ printf "%s:%s" .Values.image.repository .Values.image.tag | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [python, -m, bakeoff_operator]
          env:
            # The user id has no entry in /etc/passwd, where the Kubernetes client and kopf would look these up.
            - {name: HOME, value: /tmp}
            - {name: USER, value: bakeoff}
            - name: BAKEOFF_SETTINGS
              value: {{ include "bakeoff.settings" . | fromYaml | toJson | quote }}
            - name: BAKEOFF_STORE
              {{- if $postgres.secret }}
              valueFrom:
                secretKeyRef: {name: {{ quote $postgres.secret }}, key: {{ quote $postgres.key }}}
              {{- else }}
              value: /var/lib/bakeoff
              {{- end }}
          ports:
            - {name: api, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 300
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            timeoutSeconds: 10
          livenessProbe:
            httpGet: {path: /healthz, port: metrics}
            timeoutSeconds: 10
            failureThreshold: 6
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if not $postgres.secret }}
            - {name: store, mountPath: /var/lib/bakeoff}
            {{- end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if not $postgres.secret }}
        - name: store
          persistentVolumeClaim: {claimName: {{ .Values.store.volume.existingClaim | default "bakeoff-operator" | quote }}}
        {{- end }}
