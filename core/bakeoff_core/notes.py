"""What runners note about a result, beside its numbers. Findings count these, so they hold no case text."""

# On a score.
OUTAGE = "Outage"  # It is missing because a server could not be reached, or turned everyone away.
ORDER_DECIDED = "OrderDecided"  # A pairwise judge chose by position: its two verdicts contradict each other.
SAME_ANSWER = "SameAnswer"  # A pairwise question's two answers were the same, so the judge was not asked.

# On a measure that is not known.
NOT_REPORTED = "NotReported"  # The variant did not give its trajectory, or its usage.
UNREADABLE = "Unreadable"  # It gave one in a shape that could not be read.
CONTENTION = "Contention"  # Over a tenth of the time went to waiting for our event loop or the interpreter.
