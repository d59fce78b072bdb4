"""What runners note about a result, beside its numbers. Findings count these, so they hold no case text."""

# On a score.
OUTAGE = "Outage"  # It is missing because a server could not be reached, or turned everyone away.
ORDER_DECIDED = "OrderDecided"  # A pairwise judge chose by position: its two verdicts contradict each other.
SAME_ANSWER = "SameAnswer"  # A pairwise question's two answers were the same, so the judge was not asked.
NO_TRAJECTORY = "NoTrajectory"  # It is missing because the check needs the trajectory, which is not known.
ANY_OF = "AnyOf"  # A list in `expected` was read as alternatives.
NO_MATCH = "NoMatch"  # `extract` found nothing.
MATCHES_DIFFER = "MatchesDiffer"  # The pattern of `extract` has several matches, and they are not the same.
TAKEN_FOR = "TakenFor:"  # Starts the note of a wrong prediction. The rest is one of the dataset's classes.

# On a wrong answer that may differ from the expected one only in form.
FORM_STRICT = "FormStrict"  # It would be right without `strict`.
FORM_NUMBER = "FormNumber"  # It is the same number.
FORM_PUNCTUATION = "FormPunctuation"  # Punctuation or an article differs.
FORM_SENTENCE = "FormSentence"  # It holds the expected answer among other words.
FORMS = (FORM_STRICT, FORM_NUMBER, FORM_PUNCTUATION, FORM_SENTENCE)

# On a measure that is not known.
NOT_REPORTED = "NotReported"  # The variant did not give its trajectory, or its usage.
UNREADABLE = "Unreadable"  # It gave one in a shape that could not be read.
CONTENTION = "Contention"  # Over a tenth of the time went to waiting for our event loop or the interpreter.
RETRIED = "Retried"  # An earlier attempt at the case got answers that we did not see, and then failed.
OTHER_THREAD = "OtherThread"  # A model was called from a thread that several cases shared, or after its case.
UNREADABLE_CALL = "UnreadableCall"  # A call to a model was passed on that could not be read in full.
UNREAD_TRAFFIC = "UnreadTraffic"  # The app sent something that may cost money, and that is no call that can be read.
ABANDONED_STREAM = "AbandonedStream"  # The app stopped reading a reply before its usage came.
UNFINISHED_CALL = "UnfinishedCall"  # The app ended with a call to a model still under way.
TIMED_OUT_CALL = "TimedOutCall"  # The app stopped waiting for a call to a model, which may still be billed.
REUSED_CALL = "ReusedCall"  # A stored reply took no time.

# On an app's output, each with YES or NO. No metric can have such a name.
ASKED = "\tasked"  # Whether the app asked a model for anything but embeddings.
REWRITTEN = "\trewritten"  # Whether a request that `rewrite` changed had been answered by then, in any case.
FELL_BACK = "\tfell back"  # Only YES: a changed request was declined or timed out, and an unchanged one was answered.
YES, NO = "Yes", "No"

# Before a model's name, on the output of a variant with a `version`. The note is "RUN ID": which id answered, and when.
ANSWERED_AS = "\tanswered as "


def predicted_class(truth: str, rightness: float | None, note: str) -> str | None:
    """Of one result of a `classification` metric. None if it named no class."""
    if rightness == 1:
        return truth
    return note.removeprefix(TAKEN_FOR) if note.startswith(TAKEN_FOR) else None
