"""A DSPy language model whose requests go to a function of ours, and so through the model client."""

from collections.abc import Callable
from typing import Any

import dspy
from dspy import lm15

Complete = Callable[[list[dict[str, Any]]], str]


class _Engine:
    def __init__(self, complete: Complete) -> None:
        self._complete = complete

    def __deepcopy__(self, _: Any) -> "_Engine":
        return self

    def complete(self, request: Any) -> Any:
        said = [("system", request.system)] if request.system else []
        said += [(message.role, message.parts) for message in request.messages]
        reply = self._complete([{"role": role, "content": _text(content)} for role, content in said])
        return lm15.Response(
            id=None,
            model="bakeoff",
            message=lm15.Message.assistant([lm15.TextPart(reply)]),
            finish_reason="stop",
            usage=lm15.Usage(input_tokens=0, output_tokens=0, total_tokens=0),
        )


def _text(content: Any) -> str:
    if not isinstance(content, str) and not all(isinstance(part, lm15.TextPart) for part in content):
        raise TypeError("a DSPy program may send only text through bakeoff")
    return content if isinstance(content, str) else "".join(part.text for part in content)


def language_model(complete: Complete) -> Any:
    return dspy.BaseLM("bakeoff", engine=_Engine(complete), cache=False, num_retries=0)
