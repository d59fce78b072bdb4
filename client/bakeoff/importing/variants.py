"""The variant that an imported Experiment names where a prompt, a provider or a transform needs code."""

import base64
import json
import mimetypes
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import bakeoff
from bakeoff.importing import documents, nunjucks, rendering, scripts
from bakeoff_core.spec.base import Json

IMAGES = (".jpg", ".jpeg", ".png", ".gif", ".webp")
# Columns that say how to run a case, and are no variables of its test.
UNSET, PREFIX, SUFFIX, TRANSFORM, METADATA = "__unset", "__prefix", "__suffix", "__transform", "__metadata"
EARLIER = "__earlier"
# As SDKs and HTTP clients print a status. A number elsewhere in an error may come from the case.
_STATUS = re.compile(
    r"(?i)(?:^|\b(?:error code|status(?:[ _]code)?|HTTP(?: error)?|(?:client|server) error)\W{1,3})(429|50[234]|529)\b"
)


class ProviderError(RuntimeError):
    """An `error` that a function returned. With a `status_code`, it is retried as an SDK's error is."""

    def __init__(self, error: Any) -> None:
        super().__init__(error)
        status = _STATUS.search(str(error))
        self.status_code = int(status[1]) if status else None


def variables_of(case: Json, names: Sequence[str]) -> Json:
    return {name: case[name] for name in names if name not in (case.get(UNSET) or ())}


def context_of(case: Json, variables: Json) -> Json:
    """The part of `context` that promptfoo gives to every function."""
    return {"vars": variables, "test": {"vars": variables, "metadata": case.get(METADATA) or {}}}


def is_read_in_a_run(value: Any) -> bool:
    """Whether a variable names an image, or a function that gives its value."""
    return isinstance(value, str) and value.startswith("file://") and value.lower().endswith((".py", *IMAGES))


def answer(case: Json, config: Json) -> bakeoff.Result:
    """Renders `prompt` or calls `promptFunction`, asks `chat` or `function` (or echoes), and transforms the reply."""
    history: list[Json] = []
    usages = []
    earlier = (case.get(EARLIER) or []) if config.get("conversation") else []
    for turn in [*earlier, case | {"vars": variables_of(case, config["variables"])}]:
        variables = turn["vars"] | ({rendering.CONVERSATION: [*history]} if config.get("conversation") else {})
        result, context = _ask(turn, variables, config)
        history.append(_completion(context["prompt"]["raw"], result.output))
        usages.append(result.usage)
    transforms = [*config.get("transforms", ()), *(case.get(TRANSFORM) or ())]
    return bakeoff.Result(scripts.transformed(result.output, transforms, context), _total(usages))


def _completion(text: str, output: Any) -> Json:
    """An item of `_conversation`."""
    prompt = documents.json_or_none(text) or text
    last = prompt[-1] if isinstance(prompt, list) else prompt
    said = last.get("content") if isinstance(prompt, list) and isinstance(last, dict) else None
    return {"prompt": prompt, "input": said or last, "output": output}


def _total(usages: list[Any]) -> Json | None:
    """What one turn did not report is unknown for the whole."""
    if not all(usages):
        return None
    known = [name for name in usages[0] if all(name in usage for usage in usages)]
    return {name: sum(usage[name] for usage in usages) for name in known} or None


def _ask(case: Json, variables: Json, config: Json) -> tuple[bakeoff.Result, Json]:
    """One turn's reply, and the context that promptfoo gives to functions."""
    for name, value in variables.items():
        if is_read_in_a_run(value):
            variables[name] = _read(name, value.removeprefix("file://"), config.get("prompt", ""), variables)
    prompt = config["prompt"] if "prompt" in config else _written_prompt(config, variables)
    text = case.get(PREFIX, "") + rendering.prompt_text(prompt, variables) + case.get(SUFFIX, "")
    context = context_of(case, variables) | {"prompt": {"raw": text}}
    if "function" in config and "chat" not in config:
        return _provided(scripts.call(config["function"], text, config["options"], context)), context
    output = _chat(text, config) if "chat" in config else text
    return bakeoff.Result(output, usage={"calls": 0, "usd": 0}), context


def _read(name: str, path: str, prompt: str, variables: Json) -> str:
    if path.endswith(".py"):
        return str(_output(scripts.call(f"{path}:get_var", name, prompt, variables))).strip()
    return f"data:{mimetypes.guess_type(path)[0]};base64,{base64.b64encode(Path(path).read_bytes()).decode()}"


def _written_prompt(config: Json, variables: Json) -> str:
    context = {"vars": variables, "provider": config["provider"], "config": config.get("promptConfig", {})}
    prompt = scripts.call(config["promptFunction"], context)
    if isinstance(prompt, dict) and "prompt" in prompt:
        if prompt.get("config"):
            raise bakeoff.InvalidInput(f"{config['promptFunction']} returns a `config`. Move it to the variant.")
        prompt = prompt["prompt"]
    return prompt if isinstance(prompt, str) else nunjucks.stringify(prompt)


def _chat(text: str, config: Json) -> Any:
    """The reply, in the shape that promptfoo hands to assertions."""
    reply = bakeoff.chat(messages=rendering.messages_in(text, config["chat"]["model"]), **config["chat"])
    if not reply.tool_calls:
        parsed = documents.json_or_none(reply.text) if config.get("reply") == "json" else None
        return reply.text if parsed is None else parsed
    calls = [(call.get("id"), call["function"]["name"], call["function"]["arguments"]) for call in reply.tool_calls]
    match config.get("calls"):
        case "anthropic":
            blocks = [{"type": "tool_use", "id": id_, "name": name, "input": json.loads(a)} for id_, name, a in calls]
            return "\n\n".join(filter(None, [reply.text, *map(nunjucks.stringify, blocks)]))
        case "gemini":
            return [{"functionCall": {"name": name, "args": json.loads(given)}} for _, name, given in calls]
        case "function":
            return reply.tool_calls[0]["function"]
    return reply.message if reply.text else reply.tool_calls


def _output(response: Any) -> Any:
    if not isinstance(response, dict) or not response.keys() & {"output", "error"}:
        raise TypeError("the function must return a dict with `output` or `error`")
    if response.get("error"):
        raise ProviderError(response["error"])
    return response.get("output")


def _provided(response: Any) -> bakeoff.Result:
    output = _output(response)
    tokens = response.get("tokenUsage") or {}
    usage = {
        "input_tokens": tokens.get("prompt"),
        "output_tokens": tokens.get("completion"),
        "total_tokens": tokens.get("total"),
        "usd": response.get("cost"),
    }
    return bakeoff.Result(output, {name: value for name, value in usage.items() if value is not None} or None)
