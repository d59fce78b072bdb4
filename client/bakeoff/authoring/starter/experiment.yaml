apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: routing}
spec:
  dataset:
    path: cases.csv
    expected: team # The right answers, which no variant sees.
  defaults:
    python: {function: "app:route"} # Called with each case, and the variant's config.
  variants:
    - name: whole-words # The first is the baseline.
      python: {config: {prefixes: false}}
    - name: prefixes
      python: {config: {prefixes: true}}
    # - name: model
    #   chat: {model: ollama/llama3.2, prompt: "One word: billing, shipping or account? {{ ticket }}"}
    - {name: majority, anchor: majority} # Always the commonest answer. A variant should beat it.
  metrics: # `bakeoff metrics` lists every check.
    - {name: accuracy, exact: {}}
