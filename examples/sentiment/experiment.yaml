apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: sentiment}
spec:
  description: Which prompt classifies reviews best?
  dataset: {path: reviews.csv, expected: label, slices: [style]}
  defaults:
    chat: {model: openai/gpt-5.4-mini, temperature: 0, maxTokens: 5}
  variants:
    - name: question # The first variant is the baseline.
      chat: {prompt: "Positive or negative? {{ review }}"}
    - name: one-word
      chat:
        system: Say whether the review is positive or negative. Answer with that one word.
        prompt: "{{ review }}"
    - name: worked-examples
      chat:
        messages:
          - {role: system, content: "Classify each review with one word, positive or negative."}
          - {role: user, content: The zip broke within a week.}
          - {role: assistant, content: negative}
          - {role: user, content: "Light, roomy and well made."}
          - {role: assistant, content: positive}
          - {role: user, content: "{{ review }}"}
    - {name: guess, anchor: majority} # What always giving the commonest label scores.
  metrics:
    - {name: accuracy, exact: {}}
    - {name: format, allowed: {values: [positive, negative]}, weight: 0} # Reported, but not part of the score.
