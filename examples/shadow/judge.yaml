apiVersion: bakeoff.dev/v1alpha1
kind: Judge
metadata: {name: next-turn}
spec:
  model: openai/gpt-5.4
  temperature: 0
  instructions: You review a shop assistant's next turn, which is either a message or a list of tool calls.
  questions:
    - {name: preferred, ask: "Which next turn serves the customer better?", pairwise: true}
