"""Failures, typed by what happens next."""

TIMEOUT = "Timeout"  # The kind of an attempt that got no answer in time. The text of its error starts with it.


class VariantError(Exception):
    """The variant's own fault: the case scores 0 and counts in `errors`."""


class FailedAssertion(VariantError):
    """An `assert` in a user's function failed. For a check, that is its verdict."""


class Unavailable(Exception):
    """A fault around the variant that outlasted its retries: the case counts as `missing`."""


class Outage(Unavailable):
    """The server could not be reached, or turned everyone away. In a cluster the run pauses, and tries again."""


class Rejected(Exception):
    """A refusal that may be due to the settings or to this one input. The model client finds out which."""


class Fatal(Exception):
    """No retry can mend it, as with a wrong key: the work stops with this reason."""

    def __init__(self, reason: str, message: str) -> None:
        super().__init__(reason, message)
        self.reason = reason
        self.message = message

    def __str__(self) -> str:
        return self.message


class OutOfBudget(Exception):
    """The cap leaves no room for a call. The case goes back, to be run if the cap is raised."""
