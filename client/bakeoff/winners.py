"""A run's winner as best.yaml, which needs nothing from the dataset."""

import json
import re

from bakeoff_core import kubeyaml
from bakeoff_core.queries.protocol import Winner
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.variants import Chat
from bakeoff_runners.templates import Template, as_text

# What starts a tag of Jinja's, could be taken for a column in single braces, or would become a newline.
_LIVE = re.compile(r'\{(?=[{%#\r]|[^{}"]+\})|\r')


def as_yaml(winner: Winner) -> str:
    messages = _with_examples(winner)
    if messages is None:
        return kubeyaml.dump(winner.variant)
    replaced = ("examples", "prompt", "promptFile", "messages")
    chat = {field: value for field, value in winner.variant["chat"].items() if field not in replaced}
    return kubeyaml.dump(winner.variant | {"chat": chat | {"messages": messages}})


def _with_examples(winner: Winner) -> list[Json] | None:
    """None where `messages` cannot say the same: it holds no image, and `history` would come before it."""
    if not winner.examples:
        return None
    chat = Chat.model_validate(winner.variant["chat"])
    prompt = winner.prompt if chat.prompt_file else chat.prompt
    written = [each.written() for each in chat.messages or ()]
    written += [] if prompt is None else [{"role": "user", "content": prompt}]
    asked = [Template(each["content"]) for each in written if each["role"] == "user"]
    if chat.history or winner.has_images or not asked or (chat.prompt_file and prompt is None):
        return None
    examples = [
        {"role": role, "content": _LIVE.sub(lambda found: f"{{{{ {json.dumps(found[0])} }}}}", text)}
        for case, answer in winner.examples
        for role, text in (("user", asked[-1].render(case.inputs)), ("assistant", as_text(answer)))
    ]
    opening = next(at for at, each in enumerate(written) if each["role"] in ("user", "assistant"))
    return [*written[:opening], *examples, *written[opening:]]
