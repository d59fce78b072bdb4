{{- /* Helm never upgrades a chart's crds/ folder, so these are templates. Removing one would delete its objects. */}}
{{- if .Values.crds.install }}
{{- if not (.Files.Get "files/crds/experiments.yaml") }}
{{- fail "This copy of the chart has no files/crds. Copy the whole of charts/bakeoff." }}
{{- end }}
{{- range $path, $_ := .Files.Glob "files/crds/*.yaml" }}
{{- $crd := $.Files.Get $path | fromYaml }}
{{- $_ := set $crd.metadata "annotations" (dict "helm.sh/resource-policy" "keep") }}
---
{{ toYaml $crd }}
{{- end }}
{{- range $kind, $right := dict "ReadTicket" "read" "PruneTicket" "prune" }}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: {{ lower $kind }}s.bakeoff.dev
  annotations: {helm.sh/resource-policy: keep}
spec:
  group: bakeoff.dev
  scope: Namespaced
  names: {kind: {{ $kind }}, plural: {{ lower $kind }}s, singular: {{ lower $kind }}}
  versions:
    - name: v1alpha1
      served: true
      storage: true
      schema:
        openAPIV3Schema:
          type: object
          description: Lets its maker {{ $right }} this namespace's evidence for ten minutes. The CLI creates it.
{{- end }}
{{- end }}
