apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: tune-rag}
spec:
  description: Which retrieval settings give the most correct, well-cited answers?
  dataset: {path: questions.jsonl, expected: answer}
  defaults:
    python:
      config:
        chat: {model: openai/gpt-5.4-mini, temperature: 0, maxTokens: 100}
  variants:
    - name: rag # Tried first as written, and the baseline.
      python: {function: "app:answer", config: {top_k: 1, stem: 12}}
  metrics:
    - {name: correct, contains: {}, extract: {path: answer}, weight: 3}
    - {name: citations, precision: {}, extract: {path: cited}, expected: sources}
  search:
    algorithm: tpe
    trials: 12
    space:
      python.config.top_k: {min: 1, max: 6}
      python.config.stem: {min: 3, max: 12}
    holdout: 0.3 # The search never sees these cases. The winner's reported score comes from them.
  budget: {calls: 400}
