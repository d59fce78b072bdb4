# store.sql is what release 0.1.0 stored after two runs of this file, against a server that echoes and always says yes.
apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: released}
spec:
  dataset:
    expected: gold
    cases:
      - {word: one, gold: one}
      - {word: two, gold: two}
      - {word: three, gold: three}
  variants:
    - name: priced
      version: "1"
      chat: {model: openai/stub, prompt: "{{ word }}", price: {inputPerMillion: 1, outputPerMillion: 2}}
    - name: team
      version: "1"
      team: {task: "Say {{ word }}", agents: [{name: solo, model: openai/stub}]}
    - {name: app, version: "1", python: {function: "app:answer"}}
  metrics:
    - {name: accuracy, exact: {}}
    - {name: fine, judge: {name: judge}}
    - {name: safe, weight: 0, toolCalls: {forbidden: [refund]}, variants: [priced, team]}
---
apiVersion: bakeoff.dev/v1alpha1
kind: Judge
metadata: {name: judge}
spec:
  model: openai/judge
  version: "1"
  questions: [{name: fine, ask: "Is it fine?"}]
