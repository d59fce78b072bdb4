# A Rollout step that goes on only if the Experiment passed for this very release:
#   - analysis:
#       templates: [{templateName: bakeoff-gate}]
#       args: [{name: experiment, value: support}, {name: version, value: "1.4.2"}]
apiVersion: argoproj.io/v1alpha1
kind: AnalysisTemplate
metadata: {name: bakeoff-gate}
spec:
  args: [{name: experiment}, {name: version}]
  metrics:
    - name: verdict
      provider:
        job:
          spec:
            backoffLimit: 0
            template:
              spec:
                serviceAccountName: bakeoff-gate
                restartPolicy: Never
                securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
                initContainers:
                  - name: is-this-release
                    image: &kubectl registry.k8s.io/kubectl:v1.34.0
                    securityContext: &restricted {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
                    args:
                      - wait
                      - experiments.bakeoff.dev/{{args.experiment}}
                      - --for=jsonpath={.spec.variants[?(@.name=="candidate")].version}={{args.version}}
                      - --timeout=10m
                  - name: has-ended
                    image: *kubectl
                    securityContext: *restricted
                    args:
                      - wait
                      - experiments.bakeoff.dev/{{args.experiment}}
                      - --for=condition=Reconciling=False
                      - --timeout=1h
                containers:
                  - name: has-passed
                    image: *kubectl
                    securityContext: *restricted
                    args:
                      - wait
                      - experiments.bakeoff.dev/{{args.experiment}}
                      - --for=condition=Ready
                      - --timeout=5s
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: bakeoff-gate}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: bakeoff-gate}
rules:
  - {apiGroups: [bakeoff.dev], resources: [experiments], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bakeoff-gate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bakeoff-gate}
subjects: [{kind: ServiceAccount, name: bakeoff-gate}]
