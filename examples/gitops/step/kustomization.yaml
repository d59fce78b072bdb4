# What a Job needs to run wait.sh: the script as the ConfigMap bakeoff-gate, and an account of the same name.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [account.yaml]
configMapGenerator:
  - name: bakeoff-gate
    files: [wait.sh]
    options: {disableNameSuffixHash: true}
