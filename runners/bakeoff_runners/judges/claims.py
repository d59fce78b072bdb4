"""The `faithful` preset: a judge lists an answer's claims, and marks those that the context supports."""

import msgspec

from bakeoff_runners.judges.verdicts import JudgeReply, Unreadable, object_schema, refuse_repetition, whole_object
from bakeoff_runners.text.texts import folded

REPLY_TOKENS = (40, 600)  # A low and a high guess, for forecasts.
FORMAT = (
    'Reply with one JSON object and nothing else. Its only field is "claims", a list with one object for each claim '
    'in the output. In each, first give "claim", in one short sentence. Then give "evidence", the few words of the '
    'context that bear on it, or "" if there are none. Then give "supported", which is true or false.'
)
_CLAIM = object_schema(claim={"type": "string"}, evidence={"type": "string"}, supported={"type": "boolean"})
SCHEMA = object_schema(claims={"type": "array", "items": _CLAIM})


class _Claim(msgspec.Struct):
    claim: str
    supported: bool


class _Claims(msgspec.Struct, forbid_unknown_fields=True):
    claims: list[_Claim]


def parse_claims(reply: str, judged: str) -> JudgeReply:
    """Its answer is the share that is supported. A claim that is listed twice counts once."""
    text, _ = whole_object(reply)
    try:
        listed = msgspec.json.decode(text.replace("\n", " "), type=_Claims).claims
    except (msgspec.DecodeError, ValueError):
        raise Unreadable('is not a list of "claims", each with "claim" and "supported"') from None
    if not all(each.claim.strip() for each in listed):
        raise Unreadable("has a claim with no text")
    if not listed:
        return JudgeReply("0", "the output makes no claim")
    refuse_repetition(text, judged)
    count = len({folded(each.claim) for each in listed})
    unsupported = {folded(each.claim): each.claim.strip() for each in listed if not each.supported}
    supported = count - len(unsupported)
    reason = f"the context supports {supported} of {count} claims."
    return JudgeReply(f"{supported}/{count}", "\nNot supported: ".join([reason, *unsupported.values()]))
