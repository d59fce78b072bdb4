{{- $postgres := .Values.store.postgres }}
{{- $standby := gt (int .Values.replicas) 1 }}
{{- if and $standby (not $postgres.secret) }}
{{- fail "replicas over 1 needs PostgreSQL, as only one pod can use the SQLite store. Set store.postgres.secret." }}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "bakeoff.metadata" . | nindent 2 }}
spec:
  # The default is for `helm upgrade --reuse-values` from a chart that had no such value.
  replicas: {{ dig "replicas" 1 .Values.AsMap }}
  {{- if $standby }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  {{- else }}
  strategy: {type: Recreate}
  {{- end }}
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
      {{- if $standby }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels: {{- include "bakeoff.selector" . | nindent 14 }}
      {{- end }}
      containers:
        - name: operator
          image: {{ include "bakeoff.image" .Values.image }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [python, -m, bakeoff_operator]
          env:
            # The user id has no entry in /etc/passwd, where the Kubernetes client and kopf would look these up.
            - {name: HOME, value: /tmp}
            - {name: USER, value: bakeoff}
            - {name: POD_NAMESPACE, valueFrom: {fieldRef: {fieldPath: metadata.namespace}}}
            - {name: POD_NAME, valueFrom: {fieldRef: {fieldPath: metadata.name}}}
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
