# A Prometheus rule file. The chart wraps it in a PrometheusRule.
groups:
  - name: bakeoff-operator
    rules:
      - alert: BakeoffOperatorDown
        expr: absent(bakeoff_operator_queue_depth)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The operator cannot be scraped. Runners give up on it after ten minutes.
      - alert: BakeoffOperatorOutOfTouch
        expr: time() - max by (namespace) (bakeoff_operator_last_resync_timestamp_seconds) > 120
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: The operator in {{ $labels.namespace }} cannot list Experiments. See its log.
      - alert: BakeoffOperatorErrors
        expr: sum by (namespace) (rate(bakeoff_operator_pass_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Passes of the operator in {{ $labels.namespace }} keep failing. See its log.
      - alert: BakeoffOperatorBacklog
        expr: max by (namespace) (bakeoff_operator_queue_depth) > 50
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The operator in {{ $labels.namespace }} is falling behind.

  - name: bakeoff-experiments
    rules:
      - alert: BakeoffExperimentStopped
        expr: max by (namespace, experiment, phase) (bakeoff_experiment_phase{phase=~"Stalled|Failed"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.experiment }} is {{ $labels.phase }}. Its conditions say why."
      - alert: BakeoffGateNotPassed
        expr: max by (namespace, experiment, verdict) (bakeoff_experiment_verdict{verdict!="Passed"}) == 1
        labels: {severity: warning}
        annotations:
          summary: The gate of {{ $labels.namespace }}/{{ $labels.experiment }} is {{ $labels.verdict }}.
      - alert: BakeoffBudgetNearlySpent
        expr: |
          max by (namespace, experiment, unit) (bakeoff_experiment_spent / (bakeoff_experiment_budget > 0)) > 0.9
          and on (namespace, experiment) bakeoff_experiment_phase{phase="Running"} == 1
        labels: {severity: info}
        annotations:
          summary: >-
            {{ $labels.namespace }}/{{ $labels.experiment }} has used {{ $value | humanizePercentage }} of its
            {{ $labels.unit }}.
      - alert: BakeoffQuotaNearlySpent
        expr: max by (namespace, quota, unit) (bakeoff_quota_used / (bakeoff_quota_cap > 0)) > 0.9
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.namespace }} has used {{ $value | humanizePercentage }} of the {{ $labels.unit }} in its
            SpendQuota {{ $labels.quota }}.
      - alert: BakeoffQuotaExhausted
        expr: max by (namespace, quota) (bakeoff_quota_exhausted) == 1
        labels: {severity: warning}
        annotations:
          summary: Work in {{ $labels.namespace }} waits until the SpendQuota {{ $labels.quota }} is raised or resets.
      - alert: BakeoffModelFailing
        expr: |
          sum by (namespace, experiment, target) (rate(bakeoff_model_calls_total{outcome!~"ok|cancelled"}[5m]))
          / sum by (namespace, experiment, target) (rate(bakeoff_model_calls_total[5m])) > 0.2
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $value | humanizePercentage }} of the calls from {{ $labels.namespace }}/{{ $labels.experiment }} to
            {{ $labels.target }} fail.
      - alert: BakeoffJudgeNotReady
        expr: max by (namespace, judge) (bakeoff_judge_ready) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The Judge {{ $labels.namespace }}/{{ $labels.judge }} is not ready, and holds its Experiments.

  - name: bakeoff-gateways
    rules:
      - alert: BakeoffGatewayUpstreamFailing
        expr: |
          sum by (namespace, source) (rate(bakeoff_gateway_upstream_failures_total[5m]))
          / sum by (namespace, source) (rate(bakeoff_gateway_requests_total[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Production requests through {{ $labels.namespace }}/{{ $labels.source }} get no whole reply.
      - alert: BakeoffGatewayLosingCaptures
        expr: sum by (namespace, source, reason) (rate(bakeoff_gateway_drops_total{reason!="unwanted"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.namespace }}/{{ $labels.source }} keeps losing captures: {{ $labels.reason }}."
