apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: qa}
spec:
  description: Do one-sentence answers stay correct?
  dataset: {path: questions.csv, expected: answer}
  defaults:
    chat: {model: openai/gpt-5.4-mini, temperature: 0, maxTokens: 300, prompt: "{{ question }}"}
  variants:
    - {name: free, chat: {}}
    - {name: one-sentence, chat: {system: Answer in one short sentence.}}
  metrics:
    - {name: correct, judge: {name: examiner}}
---
apiVersion: bakeoff.dev/v1alpha1
kind: Judge
metadata: {name: examiner}
spec:
  model: openai/gpt-5.4
  temperature: 0
  maxTokens: 200
  instructions: You mark answers to science questions. Wording and length do not matter.
  questions:
    - {name: correct, ask: "Does the output give the expected explanation, with nothing that contradicts it?"}
  calibration: # Measured first. A Judge that agrees too little with the labels holds the Experiment back.
    labels: {path: labels.jsonl}
    minKappa: 0.6
