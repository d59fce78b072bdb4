# A generated ConfigMap's name ends in a hash of its content. So an edited file changes the Experiment's spec, and
# the old verdict stops counting in the same write.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [experiment.yaml]
configurations: [references.yaml]
configMapGenerator:
  - name: support-files
    files: [tickets.csv, prompt.txt]
