# A Rollout step that goes on only if the Experiment passed for this very release:
#   - analysis:
#       templates: [{templateName: bakeoff-gate}]
#       args: [{name: experiment, value: support}, {name: version, value: "1.4.2"}]
# It needs the step: kubectl create configmap bakeoff-gate --from-file=../step/wait.sh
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
                    image: &kubectl alpine/kubectl:1.34.1 # Any image with kubectl, sh and sha256sum.
                    securityContext: &restricted {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
                    command: [kubectl]
                    args:
                      - wait
                      - experiments.bakeoff.dev/{{args.experiment}}
                      - --for=jsonpath={.spec.variants[?(@.name=="candidate")].version}={{args.version}}
                      - --timeout=10m
                containers:
                  - name: has-passed
                    image: *kubectl
                    securityContext: *restricted
                    command: [sh, /step/wait.sh]
                    args: ["{{args.experiment}}", "3600"]
                    volumeMounts: [{name: step, mountPath: /step}]
                volumes: [{name: step, configMap: {name: bakeoff-gate}}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: bakeoff-gate}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: bakeoff-gate}
rules:
  - {apiGroups: [bakeoff.dev], resources: [experiments, judges], verbs: [get, list, watch]}
  - {apiGroups: [""], resources: [configmaps], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: bakeoff-gate}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: bakeoff-gate}
subjects: [{kind: ServiceAccount, name: bakeoff-gate}]
