# No registry publishes the images. Build them with `make images`, and push them where your cluster can pull.
image:
  repository: bakeoff-operator
  tag: dev
  # As sha256:..., to pin the image whatever its tag points to.
  digest: ""
  pullPolicy: IfNotPresent

# One pod leads, and the others stand by to take over. Over 1 needs `store.postgres`.
replicas: 1

runner:
  image:
    repository: bakeoff-runner
    tag: dev
    digest: ""
    pullPolicy: IfNotPresent
  # For an Experiment that sets no `runner.resources`.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
  # Set it to null where the cluster assigns user ids.
  runAsUser: 65532
  # A runner with no work exits after this long.
  idle: 10s
  # Laid under the `runner` of every Experiment and Judge, such as {pod: {nodeSelector: {pool: evals}}}.
  # A change to its variables, volumes or init containers is an edit to each of them, so they run again.
  defaults: {}
  # For an Experiment that sets `runner.ray`.
  ray:
    image:
      repository: bakeoff-ray
      tag: dev
      digest: ""
      pullPolicy: IfNotPresent
    headResources:
      requests: {cpu: 250m, memory: 2Gi}
    # Unless it sets `runner.resources`. CPUs and GPUs come from `runner.ray`.
    workerResources:
      requests: {memory: 1Gi}

# Serve only the release's own namespace, with no rights in any other.
singleNamespace: false

store:
  # SQLite on a volume, unless `postgres.secret` is set. The claim outlives the release.
  volume:
    size: 10Gi
    storageClassName: ""
    existingClaim: ""
  # A Secret in the release's namespace that holds a postgresql:// URL.
  postgres:
    secret: ""
    key: url
  # Runs that ended longer ago are removed. "" keeps everything.
  retention: 90d

# How long a cause may last before the Experiment is Stalled.
stallAfter:
  # A ConfigMap, Secret, Judge, claim, image or store that is not there, or a pod that is refused.
  missing: 15s
  # A pod that has no node or no room in a quota.
  capacity: 5m
  # A rollout of the pods behind a Service that a variant calls.
  rollout: 15m

crds:
  # Turn this off for a second release in one cluster.
  install: true

# Only those who may create Jobs in a namespace may create Experiments, Judges and Trials there.
admissionPolicy:
  enabled: true

rbac:
  # Add bakeoff's view and edit roles to the cluster's own view, edit and admin.
  aggregate: true

networkPolicy:
  enabled: true
  # Who may scrape /metrics, which shows every namespace's scores.
  metricsFrom:
    - podSelector: {}
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}
  # Who may reach the API beside runners. Empty admits all, because the CLI comes through the API server, whose
  # address differs by cluster. Every route of the API authenticates its caller.
  apiFrom: []

monitoring:
  # What your Prometheus selects by, such as `release: kube-prometheus-stack`.
  labels: {}
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s
  alerts:
    enabled: false
  # A ConfigMap for Grafana's sidecar.
  dashboards:
    enabled: false
    namespace: ""
    labels: {grafana_dashboard: "1"}

# For every runner. An Experiment's own OTEL_ variables, in `runner.env`, come first.
tracing:
  # An OTLP/HTTP receiver, without /v1/traces. "" sends nothing.
  endpoint: ""
  # Anyone who can read a runner's pod can read these, so give a credential through `runner.env`.
  headers: {}
  # Also send prompts, outputs and judges' reasons.
  content: false

resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {memory: 2Gi}
podSecurityContext:
  runAsUser: 65532
  fsGroup: 65532
podAnnotations: {}
imagePullSecrets: []
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
