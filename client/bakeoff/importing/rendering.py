"""From a promptfoo prompt and a test's variables to the text, and then the messages, that promptfoo sends."""

import json
import re
from collections.abc import Mapping
from typing import Any

from bakeoff.importing import nunjucks
from bakeoff.importing.documents import json_or_none, map_texts, parse_yaml
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json

CONVERSATION = "_conversation"
_UNCLOSED_TAG = re.compile(r"\{%[^%]*$|\{\{[^}]*$|\{#[^#]*$", re.MULTILINE)


class BadMessages(ValueError):
    """The prompt sets out to be a list of messages, and is not one."""


def is_literal(text: str) -> bool:
    """promptfoo leaves a text alone if a line of it opens a tag and does not close it."""
    return bool(_UNCLOSED_TAG.search(text)) and not re.search(r"\{%\s*raw\s*%\}", text)


def names_in(prompt: str) -> set[str]:
    names: set[str] = set()
    if (document := json_or_none(prompt)) is not None:
        map_texts(document, lambda text: names.update(nunjucks.names_in(text)))
    elif not is_literal(prompt):
        names.update(nunjucks.names_in(prompt))
    return names


def prompt_text(prompt: str, variables: Mapping[str, Any]) -> str:
    """In a prompt that is JSON already, each text is a template of its own, so a quote in a variable breaks nothing."""
    if (document := json_or_none(prompt)) is not None:
        return nunjucks.stringify(map_texts(document, lambda text: nunjucks.render(text, variables)), 2)
    return prompt if is_literal(prompt) else nunjucks.render(prompt, variables)


def messages_in(text: str, model: str = "") -> list[Json]:
    """In OpenAI's form, whichever provider's form they were written in."""
    if re.match("anthropic/|(bedrock|vertex_ai)/.*claude", model) and not isinstance(json_or_none(text), list):
        return _messages_for_claude(text)
    try:
        if text.lstrip().startswith("- role:"):
            listed = parse_yaml(text, "its messages")
        elif re.fullmatch(r"\s*\[\s*\{.*\]\s*", text, re.DOTALL):
            listed = json.loads(text, strict=True)
        elif re.match(r'\s*\{\s*"(contents|system_?[iI]nstruction)"', text):
            raise ValueError("it is a whole Gemini request")
        else:
            return [{"role": "user", "content": text}]
        return [_message(each) for each in listed]
    except (ValueError, InvalidInput, TypeError, KeyError) as error:
        raise BadMessages(f"it is not a valid list of messages ({error})") from None


def _messages_for_claude(text: str) -> list[Json]:
    """promptfoo trims each line, drops the blank ones, and reads a line's `user:` or the like as a role."""
    system: list[Json] = []
    turns: list[Json] = []
    for line in filter(None, map(str.strip, text.split("\n"))):
        role, colon, rest = line.partition(":")
        if colon and role == "system":
            system = [{"role": role, "content": rest.strip()}]
        elif colon and role in ("user", "assistant"):
            turns.append({"role": role, "content": rest.strip()})
        elif turns:
            turns[-1]["content"] += f"\n{line}"
        else:
            turns.append({"role": "user", "content": line})
    return system + turns or [{"role": "user", "content": ""}]


def _message(given: Json) -> Json:
    message = {**given, "role": "assistant" if given["role"] == "model" else given["role"]}
    if "parts" in message:
        message["content"] = message.pop("parts")
    if isinstance(message.get("content"), list):
        message["content"] = list(map(_part, message["content"]))
    return message


def _part(part: Any) -> Any:
    match part:
        case {"type": "image", "source": {"type": "base64", "media_type": kind, "data": data}}:  # Anthropic
            return _image(kind, data)
        case {"type": "image", "source": {"type": "url", "url": url}}:
            return {"type": "image_url", "image_url": {"url": url}}
        case {"image": {"format": kind, "source": {"bytes": data}}}:  # Bedrock
            return _image(f"image/{kind}", data)
        case {"inline_data": {"mime_type": kind, "data": data}} | {"inlineData": {"mimeType": kind, "data": data}}:
            return _image(kind, data)
        case {"type": "text" | "image_url" | "input_audio" | "file" | "document"}:
            return part
        case {"text": text}:
            return {"type": "text", "text": text}
    raise ValueError("a part of a message is neither text nor an image")


def _image(kind: str, data: str) -> Json:
    url = data if data.startswith("data:") else f"data:{kind};base64,{data}"
    return {"type": "image_url", "image_url": {"url": url}}
