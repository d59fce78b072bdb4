# What Experiments in this namespace ask for, in dataset.traffic.source. Default: the release's name.
source: ""

# Set one of these two. As a proxy: the base URL that clients used before, such as https://api.openai.com/v1.
upstream: ""
# As the sink of a mirror. It answers 204 and forwards nothing.
mirror: false

# The request header that names a conversation.
conversationHeader: x-conversation-id
# Personal details to remove. Keys and passwords always are.
redact: [email, card, phone]
# Regular expressions for anything else to remove.
patterns: []
# A Secret whose `key`, of 16 characters or more, decides the made-up values that replace those details. Default: the
# chart makes one and keeps it. Name your own under Argo CD or `helm template`, which would make a new one each time.
redactionKeySecret: ""

operatorUrl: http://bakeoff-operator.bakeoff-system.svc:8080

# When a pod is stopped, it takes new connections for `linger`, and then waits for those in flight for `drain`.
lingerSeconds: 10
drainSeconds: 600

# The operator's image holds the gateway too.
image:
  repository: bakeoff-operator
  tag: dev
  # As sha256:..., to pin the image whatever its tag points to.
  digest: ""
  pullPolicy: IfNotPresent

networkPolicy:
  enabled: true
  # Who may send requests, and so put cases into this namespace's Experiments. Add an ingress gateway that mirrors.
  from:
    - podSelector: {}
  metricsFrom:
    - podSelector: {}
    - namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}

monitoring:
  # What your Prometheus selects by, such as `release: kube-prometheus-stack`.
  labels: {}
  # This needs the Prometheus Operator's CRDs.
  serviceMonitor:
    enabled: false
    interval: 30s

replicas: 2
resources:
  requests: {cpu: 100m, memory: 128Mi}
  limits: {memory: 1Gi}
# Such as HTTPS_PROXY or SSL_CERT_FILE, for the way to the upstream.
env: []
podSecurityContext:
  runAsUser: 65532
podAnnotations: {}
imagePullSecrets: []
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
