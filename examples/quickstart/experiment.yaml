apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: quickstart}
spec:
  description: Which search finds the right help article most often?
  dataset: {path: questions.csv, expected: article}
  defaults:
    python: {function: "search:best_article"}
  variants:
    - name: shared-words # The first variant is the baseline.
      python: {config: {bm25: false, fragment: 0}}
    - name: bm25
      python: {config: {bm25: true, fragment: 0}}
    - name: bm25-fragments
      python: {config: {bm25: true, fragment: 4}}
  metrics:
    - {name: accuracy, exact: {}}
