"""The operator's HTTP API, for runners, gateways and the command line."""
