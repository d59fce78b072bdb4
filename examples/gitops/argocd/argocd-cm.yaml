# With this, Argo CD shows whether an Experiment is running, passed or failed. Add it to the ConfigMap that is there:
#   kubectl -n argocd patch configmap argocd-cm --patch-file argocd-cm.yaml
# It is hook.yaml that holds the app.
data:
  resource.customizations.health.bakeoff.dev_Experiment: &health |
    local status = obj.status or {}
    if status.observedGeneration ~= obj.metadata.generation then
      return {status = "Progressing", message = "The operator has not seen this edit yet."}
    end
    local holds, message = {}, ""
    for _, condition in ipairs(status.conditions or {}) do
      if condition.status == "True" and condition.observedGeneration == obj.metadata.generation then
        holds[condition.type] = condition
      end
      if condition.type == "Ready" then
        message = condition.message or ""
      end
    end
    if holds.Stalled then
      return {status = "Degraded", message = holds.Stalled.message or message}
    elseif holds.Ready and not holds.Reconciling then
      return {status = "Healthy", message = message}
    end
    return {status = "Progressing", message = message}
  resource.customizations.health.bakeoff.dev_Judge: *health
