# A Rollout step that goes on only if the Experiment passed for this very release:
#   - analysis:
#       templates: [{templateName: bakeoff-gate}]
#       args: [{name: experiment, value: support}, {name: version, value: "1.4.2"}]
# It needs the step, in the same namespace: kubectl apply -k ../step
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
