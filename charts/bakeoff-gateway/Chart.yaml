apiVersion: v2
name: bakeoff-gateway
description: Captures a sample of live model traffic for shadow Experiments, as a proxy or as a mirror's sink
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
