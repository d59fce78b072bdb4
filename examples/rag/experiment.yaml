apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: rag}
spec:
  description: Do more pages give better answers, or only worse citations?
  dataset: {path: questions.jsonl, expected: answer}
  defaults:
    python:
      function: app:answer
      config:
        stem: 12
        chat: {model: openai/gpt-5.4-mini, temperature: 0, maxTokens: 100}
  variants:
    - {name: one-page, python: {config: {top_k: 1}}}
    - {name: three-pages, python: {config: {top_k: 3}}}
  metrics: # Each reads its own part of the output, so a wrong answer can be traced to retrieval or to the model.
    - {name: correct, contains: {}, extract: {path: answer}, weight: 3}
    - {name: retrieval, recall: {}, extract: {path: retrieved}, expected: sources}
    - {name: citations, precision: {}, extract: {path: cited}, expected: sources}
