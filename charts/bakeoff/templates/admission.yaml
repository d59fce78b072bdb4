{{- if .Values.admissionPolicy.enabled }}
{{- $name := printf "%s-needs-job-rights" (include "bakeoff.prefix" .) -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [bakeoff.dev]
        apiVersions: ["*"]
        operations: [CREATE, UPDATE]
        resources: [experiments, judges, trials]
  variables:
    # These annotations start pods, as an edit does.
    - name: unchanged
      expression: >-
        oldObject != null && object.spec == oldObject.spec &&
        ['bakeoff.dev/rerun', 'bakeoff.dev/retry'].all(name,
          object.metadata.?annotations[?name] == oldObject.metadata.?annotations[?name])
  validations:
    - expression: >-
        variables.unchanged ||
        authorizer.group('batch').resource('jobs').namespace(request.namespace).check('create').allowed()
      reason: Forbidden
      message: This runs pods, so it needs the right to create Jobs in this namespace.
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
  {{- if .Values.singleNamespace }}
  matchResources:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ .Release.Namespace }}}
  {{- end }}
{{- end }}
