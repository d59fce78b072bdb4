"""promptfoo's chat providers, as the settings that make the same request. A setting with no counterpart is refused."""

import re
from typing import Any

from bakeoff.authoring.models import may_think_first, reasons
from bakeoff.importing.conversion import Conversion, Unconvertible, listed, mapping, refuse_others, refuse_secrets
from bakeoff_core.spec.base import Json

_SAME_NAME = "openai anthropic azure bedrock cerebras cohere deepseek groq mistral ollama openrouter perplexity xai"
VENDORS = {name: name for name in _SAME_NAME.split()} | {
    "azureopenai": "azure",
    "google": "gemini",
    "lambdalabs": "lambda_ai",
    "togetherai": "together_ai",
    "vertex": "vertex_ai",
}
_CHAT_APIS, _OTHER_APIS = ("chat", "messages", "converse"), ("responses", "completion")
_TAGGED = ("ollama", "bedrock", "openrouter")  # Their models' names hold a colon.
_NOT_CHAT = re.compile(
    r"(assistant|agents?|embeddings?|image|kb|live|moderation|realtime|transcription|video)(:|$)"
    r"|.*(embed|realtime|dall-e|imagen|-audio|sonic)"
)
_FIELDS = {
    "temperature": "temperature",
    "apiBaseUrl": "baseUrl",
    "apiKeyEnvar": "apiKeyEnv",
} | dict.fromkeys(
    ("max_tokens", "max_completion_tokens", "maxTokens", "maxOutputTokens", "num_predict", "max_gen_len"), "maxTokens"
)
_SAME_PARAMETERS = (
    *("top_p", "top_k", "seed", "stop", "presence_penalty", "frequency_penalty", "reasoning_effort", "verbosity"),
    *("response_format", "tools", "tool_choice", "thinking", "service_tier", "user", "metadata", "store"),
    *("search_domain_filter", "search_recency_filter", "search_after_date_filter", "search_before_date_filter"),
    *("return_related_questions", "return_images", "web_search_options", "thinkingConfig"),
    *("functions", "function_call"),
)
_PARAMETERS = {name: name for name in _SAME_PARAMETERS} | {
    "topP": "top_p",
    "topK": "top_k",
    "stopSequences": "stop",
    "stop_sequences": "stop",
    "safetySettings": "safety_settings",
    "apiVersion": "api_version",
    "projectId": "vertex_project",
}
_REGIONS = {"bedrock": "aws_region_name", "vertex_ai": "vertex_location"}
_GROUPS = ("generationConfig", "textGenerationConfig", "interfaceConfig", "inferenceConfig")
_GROUPED_NAMES = {"maxTokenCount": "maxTokens", "max_new_tokens": "maxTokens"}
_NOT_SENT = ("showThinking", "usage_tier", "omitDefaults")
_CHOICES = {"auto": "auto", "any": "required", "none": "none"}
_LLAMA_GUARD = {"google": {"model_safety_settings": {"enabled": True, "llama_guard_settings": {}}}}
_VARIABLE = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")


def chat_settings(id_: str, config: Json, where: str, result: Conversion) -> Json:
    prefix, _, name = id_.partition(":")
    vendor = VENDORS[prefix]
    api, colon, rest = name.partition(":")
    if colon and api in (*_CHAT_APIS, *_OTHER_APIS):
        name = rest
    elif colon and vendor not in _TAGGED and api != "ft":
        raise Unconvertible(f"`{prefix}:{api[:40]}` is not a chat model; write an `http` or `python` variant")
    if not name or _NOT_CHAT.match(name):
        raise Unconvertible(f"`{id_[:60]}` is not a chat model; write an `http` or `python` variant")
    if "{{" in name:
        raise Unconvertible("its `id` is a template; write it out")
    invoked = vendor == "bedrock" and api != "converse" and "anthropic.claude" in name
    if not invoked and (api in _OTHER_APIS or (vendor in ("ollama", "bedrock") and api not in _CHAT_APIS)):
        result.change(where, "it is called through the chat API, which is not the one that promptfoo used")
    ignored = [key for key in _ignored(vendor, api, name) if key in config]
    for key in ignored:
        result.change(where, f"`{key}` is left out, as promptfoo does not send it to this model")
    config = {key: value for key, value in config.items() if key not in ignored}
    config = _with_key_named(_flattened(config), where, result)
    parameters = _PARAMETERS | ({"region": _REGIONS[vendor]} if vendor in _REGIONS else {})
    refuse_others(config, (*_FIELDS, *parameters, *_NOT_SENT, "passthrough"))
    refuse_secrets(config.get("passthrough"))
    if templated := [key for key, value in config.items() if "{{" in str(value)]:
        raise Unconvertible(f"its `{templated[0]}` is a template; write it out")
    defaults = {} if config.get("omitDefaults") else _defaults(vendor, api, name)
    given = defaults | {_FIELDS.get(key) or parameters.get(key, key): value for key, value in config.items()}
    if given.get("thinking", {}).get("type") in ("enabled", "adaptive"):
        given.pop("temperature", None)
    extra = {key: given[key] for key in parameters.values() if given.get(key) not in (None, [])}
    extra = _openai_tools(extra) | mapping(config.get("passthrough"), "its `passthrough`")
    fields = {field: given[field] for field in _FIELDS.values() if field in given}
    model = f"bedrock/invoke/{name}" if invoked else f"{vendor}/{name}"
    if _is_vertex_llama(vendor, name):
        model = f"vertex_ai/meta/{name.removeprefix('meta/')}"
        if "llama-4" not in name:  # LiteLLM unwraps one `extra_body`, and Vertex reads the other.
            extra["extra_body"] = {"extra_body": _LLAMA_GUARD}
    return {"model": model} | fields | ({"extra": extra} if extra else {})


def _is_vertex_llama(vendor: str, name: str) -> bool:
    return vendor == "vertex_ai" and "llama" in name


def _ignored(vendor: str, api: str, name: str) -> list[str]:
    """The settings that promptfoo accepts and does not send."""
    if vendor == "bedrock" and api != "converse":
        return ["inferenceConfig"]
    if _is_vertex_llama(vendor, name):
        return ["context", "extra_body", "max_tokens"]
    if vendor in ("openai", "azure") and reasons(name):
        return ["temperature", "max_tokens"]
    if vendor in ("openai", "azure", "groq", "openrouter", "perplexity") and not may_think_first(name):
        return ["max_completion_tokens"]
    return []


def _defaults(vendor: str, api: str, name: str) -> Json:
    """What promptfoo sends unless it is told otherwise."""
    steady = {"temperature": 0, "maxTokens": 1024}
    match vendor:
        case "ollama" | "gemini":
            return {}
        case "vertex_ai" if "llama" in name:
            return {"maxTokens": 1024}
        case "vertex_ai":
            return {"maxTokens": 512} if "claude" in name else {}
        case "bedrock" if api == "converse":
            return {}
        case "bedrock" if "nova" in name:
            return {"temperature": 0}
        case "bedrock" if re.search("ai21|deepseek", name):
            return {"temperature": 0, "top_p": 1}
        case "bedrock" | "mistral" if "anthropic" not in name:
            return steady | {"top_p": 1}
        case "cohere":
            return {"temperature": 0.3, "top_p": 0.75}
    return {} if reasons(name) else steady


def _flattened(config: Json) -> Json:
    flat = {key: value for key, value in config.items() if key not in _GROUPS}
    for group in _GROUPS:
        flat |= {_GROUPED_NAMES.get(key, key): value for key, value in mapping(config.get(group), group).items()}
    match flat.get("toolConfig"):
        case {"functionCallingConfig": {"mode": str(mode), **others}} if not others and mode.lower() in _CHOICES:
            del flat["toolConfig"]
            flat["tool_choice"] = _CHOICES[mode.lower()]
    return flat


def _with_key_named(config: Json, where: str, result: Conversion) -> Json:
    key = config.pop("apiKey", None)
    if variable := _VARIABLE.fullmatch(str(key)):
        config["apiKeyEnvar"] = variable[1]
    elif key:
        result.change(where, "`apiKey` is not copied; put it in a variable, and name that in `apiKeyEnv`")
    elif "apiBaseUrl" in config and "apiKeyEnvar" not in config:
        result.change(where, "no key is sent to `baseUrl` until `apiKeyEnv` names one")
    return config


def _openai_tools(extra: Json) -> Json:
    """Every model is given its tools in OpenAI's form. A provider's own, such as a search, stay as they are."""
    tools: list[Any] = []
    for tool in listed(extra.get("tools")):
        match tool:
            case {"name": _, "input_schema": schema}:
                function = {key: value for key, value in tool.items() if key != "input_schema"}
                tools.append({"type": "function", "function": function | {"parameters": schema}})
            case {"functionDeclarations": functions} | {"function_declarations": functions}:
                tools += [{"type": "function", "function": each} for each in functions]
            case {"toolSpec": _}:
                raise Unconvertible("its tools are in Bedrock's form; write them in OpenAI's")
            case _:
                tools.append(tool)
    match extra.get("tool_choice"):
        case {"type": "tool", "name": name}:
            extra["tool_choice"] = {"type": "function", "function": {"name": name}}
        case {"type": "auto" | "any" | "none" as kind}:
            extra["tool_choice"] = _CHOICES[kind]
    return extra | ({"tools": tools} if tools else {})
