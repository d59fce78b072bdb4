apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: last-word}
spec:
  dataset: {path: cases.jsonl, expected: expected}
  variants:
    - name: repeat
      chat:
        model: openai/gpt-4o-mini
        baseUrl: http://127.0.0.1:8900/v1
        prompt: "Repeat the last word of this text: {{ text }}"
  metrics:
    - {name: correct, exact: {}}
  limits: {concurrency: 64}
