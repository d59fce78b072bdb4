apiVersion: bakeoff.dev/v1alpha1
kind: Experiment
metadata: {name: order-desk}
spec:
  description: Would a cheaper model run the order desk as well?
  dataset: {path: questions.csv, expected: answer}
  variants:
    - name: current
      python: {function: "app:answer"}
    - name: cheaper
      python: {function: "app:answer"}
      rewrite: {model: gpt-5.4-mini} # Put into each request as it leaves the app.
  metrics:
    - {name: correct, contains: {}}
    - {name: looked-up, toolCalls: {required: [look_up]}}
  budget: {usd: 1}
  limits: {maxTokens: 500} # The app sets no limit on a reply, and a budget in dollars needs one.
