apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: triage}
spec:
  description: Can GEPA learn our rules for priority, which the prompt does not state?
  dataset: {path: tickets.csv, expected: priority} # Model-written and model-labelled.
  variants:
    - name: triage
      chat:
        model: openai/gpt-5.4-mini
        temperature: 0
        maxTokens: 5
        system: Give the ticket's priority.
        prompt: "{{ ticket }}"
  metrics:
    - {name: accuracy, exact: {}}
  search:
    algorithm: gepa # Or copro, miprov2 or agent. For fewShot, remove `space` and `proposer`.
    trials: 8
    space:
      chat.system: {text: {maxLength: 2000}}
    proposer: {model: openai/gpt-5.4, maxTokens: 1500}
    holdout: 0.4
  budget: {usd: 2}
