apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: support}
spec:
  description: Does this release route tickets no worse than the last one that passed?
  files: [{configMap: support-files}]
  dataset: {path: tickets.csv, expected: team}
  variants:
    - name: released
      recorded: {run: lastPassed, variant: candidate, ifNone: skip}
    - name: candidate
      version: "1.4.2" # The release under test.
      chat: {model: openai/gpt-5.4-mini, promptFile: prompt.txt, temperature: 0, maxTokens: 5}
  baseline: released
  metrics:
    - {name: accuracy, exact: {}}
  gate:
    candidate: candidate
    # Wide margins, to suit 24 tickets. `bakeoff estimate` says what margin a dataset can decide.
    rules:
      - {metric: accuracy, atLeast: 0.7}
      - {metric: accuracy, maxRegression: 0.2}
  budget: {usd: 1}
  runner:
    envFrom: [{secretRef: {name: openai}}]
