"""How a runner tells that another of the operator's pods has taken over."""

# On each of the operator's replies. Its value names the process.
LEADER_HEADER = "Bakeoff-Leader"
