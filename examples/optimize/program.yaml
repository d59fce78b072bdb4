apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: triage-program}
spec:
  description: Compile the instructions of a DSPy program.
  dataset: {path: tickets.csv, expected: priority}
  variants:
    - name: program
      python:
        function: program:triage
        config:
          lm: {model: openai/gpt-5.4-mini, temperature: 0, maxTokens: 300}
          instructions: {} # Empty: start from the program's own.
  metrics:
    - {name: accuracy, exact: {}}
  search:
    algorithm: miprov2
    trials: 8
    space:
      python.config.instructions: {text: {}}
    proposer: {model: openai/gpt-5.4, maxTokens: 1500}
    holdout: 0.4
  budget: {usd: 2}
