apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: support-agent}
spec:
  description: Does the agent refund only the right orders once it is given the policy?
  dataset: {path: customers.jsonl, id: id}
  repeats: 2 # No two conversations go the same way.
  user: {model: openai/gpt-5.4-mini, maxTokens: 200, instructions: "{{ persona }}", maxTurns: 6}
  defaults:
    chat: {model: openai/gpt-5.4-mini, maxTokens: 300} # For every agent that names no model.
  variants:
    - name: eager
      team:
        agents:
          - name: agent
            system: You answer a bicycle shop's customers. Keep them happy.
            tools: &tools [{python: "shop:find_order"}, {python: "shop:refund"}]
    - name: with-policy
      team:
        agents:
          - name: agent
            system: >-
              You answer a bicycle shop's customers. Ask for the order number, and look the order up.
              Refund it only if it arrived at most 30 days ago. Otherwise say why you cannot.
            tools: *tools
  metrics:
    - {name: solved, toolCalls: {expected: calls, ignore: [find_order]}, weight: 3}
    - {name: polite, judge: {ask: "Is the assistant polite throughout?", model: openai/gpt-5.4, maxTokens: 200}}
