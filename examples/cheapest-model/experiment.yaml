apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: cheapest-model}
spec:
  description: Which is the cheapest model that routes at least 80% of tickets correctly?
  dataset: {path: tickets.csv, expected: queue}
  defaults:
    chat:
      model: openai/gpt-5.4 # Today's model, and the baseline.
      temperature: 0
      maxTokens: 5
      extra: {reasoning_effort: none} # Or the newer models would spend those five tokens thinking.
      system: "Route the ticket. Answer with one word: billing, account, delivery or bug."
      prompt: "{{ ticket }}"
  variants:
    - {name: router, chat: {}}
  metrics:
    - {name: accuracy, exact: {}}
  search:
    algorithm: grid
    space:
      chat.model: {values: [openai/gpt-5.4-mini, openai/gpt-5.6-luna, openai/gpt-6-luna]}
    pareto: [cost] # The lowest cost wins, among the models that meet the gate's absolute rules.
    holdout: 0.5
  gate: # The winner must then show this on the holdout.
    rules:
      - {metric: accuracy, atLeast: 0.8}
      - {metric: cost, minImprovement: "50%"}
  budget: {usd: 0.25}
