import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bakeoff_llm.thinking import split_thinking, thinking_in, without_thinking

FORMS = [
    "<think>{}</think>{}",
    "\n<THINK>\n{}\n</THINK>\n\n{}",
    "{}\n</think>\n\n{}",
    "<thinking>{}</thinking>{}",
    "<thought>{}</thought>{}",
    "<reasoning>{}</reasoning>{}",
    "<seed:think>{}</seed:think>{}",
    "[THINK]{}[/THINK]{}",
    "◁think▷{}◁/think▷{}",
    "<|channel>thought\n{}<channel|>{}",
    "<|channel|>analysis<|message|>{}<|channel|>final<|message|>{}",
    "<think></think><think>{}</think>{}",
    "{1}\n<think>{0}</think>",
    "{1}<think>{0}</think>",
    "{1} <think>{0}</think>\n",
    "{1}\n<think>{0}",
]
WORDS = st.text("ab {}\n.正", min_size=1).map(str.strip).filter(bool)


@settings(derandomize=True, deadline=None, database=None, max_examples=300)
@given(st.sampled_from(FORMS), WORDS, WORDS)
def test_thinking_in_any_form_leaves_the_answer(form, thinking, answer):
    assert split_thinking(form.format(thinking, answer)) == (answer, thinking)


@pytest.mark.parametrize(
    ("text", "answer"),
    [
        ("<think>it was cut off", ""),
        ("<think>I end with </think> and then answer. So yes.</think>no", "no"),
        ("<think>I end with `</think>`, so yes</think>no", "no"),
        ("<think>```\nyes</think>```\nno\n```", "```\nno\n```"),
        ("I must not write <think> again. Yes?\n</think>\nno", "no"),
        ("A stray ``` here. Yes?\n</think>\nno", "no"),
    ],
)
def test_awkward_thinking(text, answer):
    assert split_thinking(text).answer == answer


@pytest.mark.parametrize(
    "text",
    [
        " plain \n",
        "Models write <think> and </think> around their thoughts.",
        "Close it with `</think>`.",
        '{"reason": "it left </think> in", "verdict": "no"}',
        "```\n<think>\nan example\n</think>\n```",
        "<result>\n<reasoning>why</reasoning>\n</result>",
        "a <think> " * 50_000,
    ],
    ids=lambda text: text[:30],
)
def test_a_mark_that_is_only_mentioned_stays(text):
    assert split_thinking(text) == (text, "")


@pytest.mark.parametrize(
    "fields",
    [
        {"reasoning_content": "why"},
        {"reasoning": "why", "reasoning_details": [{"type": "reasoning.text", "text": "why"}]},
        {"thinking_blocks": [{"type": "thinking", "thinking": "why", "signature": "s"}]},
        {"content": [{"type": "thinking", "thinking": [{"type": "text", "text": "why"}]}]},
    ],
)
def test_thinking_in_fields_and_parts(fields):
    message = {"role": "assistant", "content": "so"} | fields
    assert thinking_in(message) == "why"
    assert "why" not in str(without_thinking(message))
