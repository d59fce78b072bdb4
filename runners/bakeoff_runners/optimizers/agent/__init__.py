"""An agent as the optimizer: it gets one MCP tool, and names its choice by the id of a call."""
