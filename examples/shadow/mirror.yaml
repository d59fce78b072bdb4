# A mirror never sees production's answer, so production's model is replayed too.
apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: checkout-mirror}
spec:
  dataset:
    traffic: {source: checkout, sample: 0.1, cases: 200, waitAtMost: 24h, keep: 7d}
  baseline: production
  defaults:
    chat: {replay: true, maxTokens: 1000}
  variants:
    - {name: production, chat: {model: openai/gpt-5.4}}
    - {name: mini, chat: {model: openai/gpt-5.4-mini}}
  metrics:
    - {name: preferred, judge: {name: next-turn}}
  gate:
    rules:
      - {metric: preferred, atLeast: 0.42}  # 0.5 is level with production.
  runner:
    envFrom: [{secretRef: {name: model-keys}}]
