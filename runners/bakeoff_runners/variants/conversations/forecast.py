"""What a conversation is likely to use. It has from one turn to `maxTurns`."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

from bakeoff_core.records.evidence import Case
from bakeoff_core.spec import Variant
from bakeoff_runners.forecasting import RequestSizer, Span, Use, any_of, mean, text_of_size
from bakeoff_runners.variants.base import KindRunner
from bakeoff_runners.variants.conversations.user import UserModel
from bakeoff_runners.variants.sizing import CaseSizer

_MESSAGE_TOKENS = (5, 80)  # A low and a high guess.
_REPLY_OF_AN_APP = text_of_size(0, 500, math.inf)


class ConversationForecast(NamedTuple):
    variant: Span
    user: Span
    text: Span  # All that is said, as output tokens.


async def of_conversation(
    runner: KindRunner[Any], variant: Variant, sizer: CaseSizer, examples: Sequence[Case]
) -> ConversationForecast:
    settings = sizer.context.spec.user
    assert settings
    turns, user, user_sizer = settings.max_turns, UserModel(settings), RequestSizer(settings)
    reply = await runner.forecast(variant.settings, sizer.unmeasured(), examples)
    text = ((reply if variant.models else _REPLY_OF_AN_APP) + user_sizer.call([], _MESSAGE_TOKENS)).times(1, turns)
    so_far = text.times(0, (turns + 1) / (2 * turns))  # What a request holds of it, on average.
    message = mean(user_sizer.call(user.request(case, []), _MESSAGE_TOKENS, so_far) for case in sizer.sample)

    def rereading(said: Use, calls: float) -> Use:
        each = (Span(high=RequestSizer(model).reading(said.output_tokens)) for model in variant.models)
        return any_of(each).high * calls

    history = Span(Use(), rereading(so_far.high, reply.high.calls), rereading(so_far.worst, reply.worst.calls))
    assumed = (reply + history).times(1, turns)
    replies = sizer.corrected(assumed) if variant.models else sizer.as_measured(assumed)
    if sizer.may_reuse_calls and not variant.models:
        replies = Span(Use(), replies.high, replies.worst)
    return ConversationForecast(replies, message.times(min(turns - 1, 1), turns), text)
