apiVersion: apps/v1
kind: Deployment
metadata: {{- include "gateway.metadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels: {{- include "gateway.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "gateway.selector" . | nindent 8 }}
        # The operator lets a pod feed only the source that this names.
        bakeoff.dev/source: {{ include "gateway.source" . | quote }}
      {{- with .Values.podAnnotations }}
      annotations: {{ toJson . }}
      {{- end }}
    spec:
      serviceAccountName: {{ .Release.Name }}-gateway
      enableServiceLinks: false
      # The rest is for delivering the last captures.
      terminationGracePeriodSeconds: {{ add .Values.lingerSeconds .Values.drainSeconds 15 }}
      {{- $restricted := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
      securityContext: {{ merge (deepCopy (.Values.podSecurityContext | default dict)) $restricted | toJson }}
      {{- range $field := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with get $.Values $field }}
      {{ $field }}: {{ toJson . }}
      {{- end }}
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "gateway.selector" . | nindent 14 }}
      containers:
        - name: gateway
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag }}{{ with .Values.image.digest }}@{{ . }}{{ end }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [python, -m, bakeoff_gateway]
          env:
            - name: BAKEOFF_SETTINGS
              # Kubernetes would read $$ and $(NAME) in a pattern as its own syntax.
              value: {{ include "gateway.settings" . | fromYaml | toJson | replace "$" "$$" | quote }}
            - {name: BAKEOFF_OPERATOR_URL, value: {{ quote .Values.operatorUrl }}}
            - name: BAKEOFF_REDACTION_KEY
              valueFrom:
                secretKeyRef: {name: {{ .Values.redactionKeySecret | default (printf "%s-gateway" .Release.Name) | quote }}, key: key}
            {{- range .Values.env }}
            - {{ toJson . }}
            {{- end }}
          ports:
            - {name: http, containerPort: 8080}
            - {name: metrics, containerPort: 9090}
          startupProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 1
            timeoutSeconds: 5
            failureThreshold: 120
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
            - {name: identity, mountPath: /var/run/secrets/bakeoff.dev, readOnly: true}
      volumes:
        - name: identity
          projected:
            sources:
              - serviceAccountToken: {audience: bakeoff.dev, expirationSeconds: 3600, path: token}
---
# It has no rights, and no token that the API server would accept.
apiVersion: v1
kind: ServiceAccount
metadata: {{- include "gateway.metadata" . | nindent 2 }}
automountServiceAccountToken: false
{{- if gt (int .Values.replicas) 1 }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "gateway.metadata" . | nindent 2 }}
spec:
  maxUnavailable: 1
  selector:
    matchLabels: {{- include "gateway.selector" . | nindent 6 }}
{{- end }}
