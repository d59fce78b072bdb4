apiVersion: v2
name: bakeoff
description: Runs LLM experiments, and reports their verdicts as conditions
type: application
version: 0.1.0
appVersion: 0.1.0
# For ValidatingAdmissionPolicy.
kubeVersion: ">=1.30.0-0"
