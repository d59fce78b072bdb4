# List this folder beside the app in one Application. Argo CD applies the gate, then runs the hook, and only then
# applies the app, whose sync wave is 0 by default.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../gate, ../step, hook.yaml]
patches:
  - target: {annotationSelector: "!argocd.argoproj.io/hook"}
    patch: |
      kind: Any
      metadata:
        name: any
        annotations: {argocd.argoproj.io/sync-wave: "-2"}
