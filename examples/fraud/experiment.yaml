# The messages are a few model-written sentences, each about many products. Their queues are model-labelled.
apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: fraud}
spec:
  description: The new router is right more often. Does it still catch fraud?
  dataset: {path: messages.csv, expected: queue}
  defaults:
    python: {function: "router:route"}
  variants:
    - name: current
      python: {config: {fraud: [never ordered, someone, stolen, stranger, hacked, authorise], billing: []}}
    - name: simpler
      python: {config: {fraud: [stolen], billing: [checkout]}}
  rankBy: f1
  metrics:
    - {name: f1, classification: {average: macro}}
  gate:
    rules:
      - {metric: score, maxRegression: 0.05}
      - {metric: score, eachSlice: channel, atLeast: 0.8}
      - {metric: f1, class: fraud, statistic: recall, atLeast: 0.8}
