# A health check alone does not hold the app. With ApplyOutOfSyncOnly=true, a retried sync skips the failed Experiment,
# which is in sync by then. A hook runs in every try.
apiVersion: batch/v1
kind: Job
metadata:
  name: support-gate
  annotations:
    argocd.argoproj.io/hook: Sync
    argocd.argoproj.io/sync-wave: "-1"
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: bakeoff-gate
      restartPolicy: Never
      securityContext: {runAsNonRoot: true, runAsUser: 65532, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: has-passed
          image: alpine/kubectl:1.34.1 # Any image with kubectl, sh and sha256sum.
          securityContext: {allowPrivilegeEscalation: false, capabilities: {drop: [ALL]}}
          command: [sh, /step/wait.sh, support, "3600"]
          volumeMounts: [{name: step, mountPath: /step}]
      volumes: [{name: step, configMap: {name: bakeoff-gate}}]
