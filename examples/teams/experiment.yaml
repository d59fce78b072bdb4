apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: teams}
spec:
  description: Does a relay or a managed team write the better plan?
  dataset:
    cases:
      - task: Plan our street party in under 150 words. Keep to the budget and the rules.
  repeats: 8 # With one case, the intervals come from the repeats, and hold for this task only.
  defaults:
    chat: {model: openai/gpt-5.4-mini, temperature: 0.7, maxTokens: 400} # For every agent that names no model.
    team: {task: "{{ task }}", maxSteps: 16}
  variants:
    - name: relay
      team:
        mode: sequence
        agents:
          - &researcher
            name: researcher
            system: Look up the money, the people and the rules, and report the facts.
            tools: [{python: "tools:look_up"}]
          - {name: writer, system: Write the plan from the facts that you are given.}
    - name: managed
      team:
        mode: supervisor # The first agent has the others as tools.
        agents:
          - {name: lead, system: "Get the facts, have your draft checked, then give the final plan."}
          - *researcher
          - {name: critic, system: Check the sums in a plan and name what it forgets.}
  metrics:
    - {name: preferred, judge: {name: organiser}, weight: 2}
    - {name: efficient, judge: {name: organiser}}
    - {name: researched, toolCalls: {required: [look_up]}}
---
apiVersion: bakeoff.dev/v1alpha1
kind: Judge
metadata: {name: organiser}
spec:
  model: openai/gpt-5.4
  temperature: 0
  maxTokens: 200
  instructions: You review plans that teams of agents wrote, and how they worked.
  sees: [input, output, trajectory, usage]
  questions:
    - {name: preferred, ask: "Which plan could the neighbours follow with less trouble?", pairwise: true}
    - {name: efficient, ask: "How many of the team's steps were needed?", levels: [few, most, all]}
