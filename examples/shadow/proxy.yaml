# Is a cheaper model as good as the answers that customers really got?
apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: checkout-shadow}
spec:
  dataset:
    traffic: {source: checkout, sample: 0.1, cases: 200, waitAtMost: 24h, keep: 7d}
  baseline: production
  variants:
    - {name: production, recorded: {column: response}}
    - {name: mini, chat: {model: openai/gpt-5.4-mini, replay: true, maxTokens: 1000}}
  metrics:
    - {name: preferred, judge: {name: next-turn}}
  gate:
    rules:
      - {metric: preferred, atLeast: 0.42}  # 0.5 is level with production.
  runner:
    envFrom: [{secretRef: {name: model-keys}}]
