"""Tests that are the turns of conversations, which a prompt reads in `_conversation`."""

from collections import defaultdict

from bakeoff.importing import variants
from bakeoff.importing.conversion import Conversion
from bakeoff.importing.promptfoo.prompts import Prompt
from bakeoff.importing.promptfoo.tests import Test
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json

_MOST_TURNS = 100


def with_earlier_turns(tests: list[Test], prompts: list[Prompt], result: Conversion) -> list[Test]:
    """The tests that become cases. No case may depend on another, so each holds the turns before it."""
    if not any(prompt.reads_conversation for prompt in prompts):
        return tests
    if result.lost_a_test:
        raise InvalidInput("a prompt reads `_conversation`, and a turn of it would be missing. Mend that test.")
    if any(test.options.get("disableConversationVar") for test in tests):
        raise InvalidInput("a prompt reads `_conversation`. Import tests with `disableConversationVar` apart.")
    conversations: dict[str, list[Test]] = defaultdict(list)
    for test in tests:
        turns = conversations[repr(test.metadata.get("conversationId"))]
        if len(turns) == _MOST_TURNS:
            raise InvalidInput(f"a conversation has over {_MOST_TURNS} turns. Split it with `metadata.conversationId`.")
        test.earlier = list(map(_turn, turns))
        turns.append(test)
    result.change("tests", "a case plays its conversation from the start, and its cost and latency cover every turn")
    if not all(prompt.reads_conversation for prompt in prompts):
        return tests
    result.change("tests", "a turn with no assertion is no case of its own, unless it ends its conversation")
    return [test for turns in conversations.values() for test in turns if test.assertions or test is turns[-1]]


def _turn(test: Test) -> Json:
    others = {
        variants.PREFIX: test.options.get("prefix"),
        variants.SUFFIX: test.options.get("suffix"),
        variants.METADATA: test.metadata,
    }
    return {"vars": test.variables} | {name: value for name, value in others.items() if value}
