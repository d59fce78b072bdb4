apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: images}
spec:
  description: Does listing the shapes first help a model to count them?
  dataset: {path: pictures.csv, images: [picture], expected: count}
  defaults:
    chat: {model: openai/gpt-5.4-mini, temperature: 0, maxTokens: 200} # It must be a model that can see.
  variants: # The image is sent at the place where the prompt names its column.
    - name: direct
      chat: {prompt: "{{ picture }} How many {{ colour }} circles are there? Answer in digits."}
    - name: list-first
      chat: {prompt: "{{ picture }} List each shape and its colour. End with the number of {{ colour }} circles, in digits."}
  metrics:
    - {name: accuracy, number: {}} # Reads the last number in the reply.
