# The app is applied only once the gate is Ready at the same Git revision. Both must use one source for that.
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: support-gate, namespace: flux-system}
spec:
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./gate
  targetNamespace: support
  prune: true
  interval: 10m
  wait: true # A failed gate is Stalled, which ends the wait at once.
  timeout: 1h # Longer than the Experiment takes.
  retryInterval: 1m # A stall may end by itself, as when a missing Secret arrives.
---
apiVersion: kustomize.toolkit.fluxcd.io/v1
kind: Kustomization
metadata: {name: support-app, namespace: flux-system}
spec:
  dependsOn: [{name: support-gate}]
  sourceRef: {kind: GitRepository, name: flux-system}
  path: ./app
  targetNamespace: support
  prune: true
  interval: 10m
