"""How each provider's API words one turn of a model. It shares no code with bakeoff's readers, which it tests."""

import json
import re
from dataclasses import dataclass, field

THINKING = 2  # Of the tokens that a turn writes.


@dataclass
class Turn:
    id: str
    model: str
    text: str = ""
    calls: dict = field(default_factory=dict)  # The arguments of each call of `look_up`, by its id.
    read: int = 0  # With the cached tokens.
    cached: int = 0
    written: int = 0


def halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def data(body):
    return f"data: {json.dumps(body)}\n\n"


def event(kind, **body):
    return f"event: {kind}\n" + data({"type": kind, **body})


class Api:
    throttled = {"error": {"message": "Slow down.", "type": "requests", "code": "rate_limit_exceeded"}}  # noqa: RUF012

    @staticmethod
    def model(request):
        return request.body["model"]

    @staticmethod
    def streams(request):
        return request.body.get("stream")


class Embeddings(Api):
    @staticmethod
    def reply(turn, request):
        vector = {"object": "embedding", "index": 0, "embedding": [0.6, 0.8]}
        usage = {"prompt_tokens": turn.read, "total_tokens": turn.read}
        return {"object": "list", "model": turn.model, "data": [vector], "usage": usage}


class ChatCompletions(Api):
    @staticmethod
    def reply(turn, request):
        message = {"role": "assistant", "content": turn.text or None}
        if turn.calls:
            message["tool_calls"] = [
                {"id": name, "type": "function", "function": {"name": "look_up", "arguments": json.dumps(arguments)}}
                for name, arguments in turn.calls.items()
            ]
        return {
            "id": f"chatcmpl-{turn.id}",
            "object": "chat.completion",
            "created": 1,
            "model": turn.model,
            "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if turn.calls else "stop"}],
            "usage": {
                "prompt_tokens": turn.read,
                "completion_tokens": turn.written,
                "total_tokens": turn.read + turn.written,
                "prompt_tokens_details": {"cached_tokens": turn.cached},
                "completion_tokens_details": {"reasoning_tokens": THINKING},
            },
        }

    @classmethod
    def events(cls, turn, request):
        whole = cls.reply(turn, request)
        [choice], usage = whole.pop("choices"), whole.pop("usage")
        head = whole | {"object": "chat.completion.chunk"}

        def chunk(delta, finish=None):
            return data(head | {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]})

        yield chunk({"role": "assistant"})
        for part in filter(None, halves(turn.text)):
            yield chunk({"content": part})
        for index, call in enumerate(choice["message"].get("tool_calls", ())):
            yield chunk({"tool_calls": [call | {"index": index, "function": {"name": "look_up", "arguments": ""}}]})
            for part in halves(call["function"]["arguments"]):
                yield chunk({"tool_calls": [{"index": index, "function": {"arguments": part}}]})
        yield chunk({}, choice["finish_reason"])
        if (request.body.get("stream_options") or {}).get("include_usage"):
            yield data(head | {"choices": [], "usage": usage})
        yield "data: [DONE]\n\n"


class Responses(Api):
    @staticmethod
    def reply(turn, request):
        text = {"type": "output_text", "text": turn.text, "annotations": []}
        message = {"type": "message", "id": f"msg_{turn.id}", "role": "assistant", "content": [text]}
        calls = [
            {"type": "function_call", "id": f"fc_{name}", "call_id": name, "name": "look_up"}
            | {"arguments": json.dumps(arguments)}
            for name, arguments in turn.calls.items()
        ]
        return {
            "id": f"resp_{turn.id}",
            "object": "response",
            "created_at": 1,
            "model": turn.model,
            "status": "completed",
            "output": [item | {"status": "completed"} for item in calls or [message]],
            "parallel_tool_calls": True,
            "tool_choice": "auto",
            "tools": [],
            "usage": {
                "input_tokens": turn.read,
                "output_tokens": turn.written,
                "total_tokens": turn.read + turn.written,
                "input_tokens_details": {"cached_tokens": turn.cached, "cache_write_tokens": 0},
                "output_tokens_details": {"reasoning_tokens": THINKING},
            },
        }

    @classmethod
    def events(cls, turn, request):
        for number, (kind, body) in enumerate(cls._steps(cls.reply(turn, request))):
            yield event(f"response.{kind}", sequence_number=number, **body)

    @staticmethod
    def _steps(whole):
        yield "created", {"response": whole | {"status": "in_progress", "output": [], "usage": None}}
        for index, item in enumerate(whole["output"]):
            where = {"output_index": index, "item_id": item["id"]}
            if item["type"] == "message":
                [text] = item["content"]
                where["content_index"] = 0
                yield "output_item.added", {"output_index": index, "item": item | {"content": []}}
                yield "content_part.added", where | {"part": text | {"text": ""}}
                for part in halves(text["text"]):
                    yield "output_text.delta", where | {"delta": part, "logprobs": []}
                yield "output_text.done", where | {"text": text["text"], "logprobs": []}
                yield "content_part.done", where | {"part": text}
            else:
                yield "output_item.added", {"output_index": index, "item": item | {"arguments": ""}}
                for part in halves(item["arguments"]):
                    yield "function_call_arguments.delta", where | {"delta": part}
                yield "function_call_arguments.done", where | {"name": item["name"], "arguments": item["arguments"]}
            yield "output_item.done", {"output_index": index, "item": item}
        yield "completed", {"response": whole}


class Messages(Api):
    throttled = {"type": "error", "error": {"type": "rate_limit_error", "message": "Slow down."}}  # noqa: RUF012

    @staticmethod
    def reply(turn, request):
        calls = [
            {"type": "tool_use", "id": name, "name": "look_up", "input": each} for name, each in turn.calls.items()
        ]
        return {
            "id": f"msg_{turn.id}",
            "type": "message",
            "role": "assistant",
            "model": turn.model,
            "content": calls or [{"type": "text", "text": turn.text}],
            "stop_reason": "tool_use" if calls else "end_turn",
            "stop_sequence": None,
            "usage": {
                "input_tokens": turn.read - turn.cached,
                "cache_read_input_tokens": turn.cached,
                "cache_creation_input_tokens": 0,
                "output_tokens": turn.written,
            },
        }

    @classmethod
    def events(cls, turn, request):
        whole = cls.reply(turn, request)
        opening = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
        yield event("message_start", message=whole | opening)
        yield event("ping")
        for index, block in enumerate(whole["content"]):
            if block["type"] == "text":
                empty = {"text": ""}
                deltas = [{"type": "text_delta", "text": part} for part in halves(block["text"])]
            else:
                empty = {"input": {}}
                parts = halves(json.dumps(block["input"]))
                deltas = [{"type": "input_json_delta", "partial_json": part} for part in parts]
            yield event("content_block_start", index=index, content_block=block | empty)
            for delta in deltas:
                yield event("content_block_delta", index=index, delta=delta)
            yield event("content_block_stop", index=index)
        ending = {"stop_reason": whole["stop_reason"], "stop_sequence": None}
        yield event("message_delta", delta=ending, usage={"output_tokens": turn.written})
        yield event("message_stop")


class Gemini(Api):
    throttled = {"error": {"code": 429, "message": "Slow down.", "status": "RESOURCE_EXHAUSTED"}}  # noqa: RUF012

    @staticmethod
    def model(request):
        return re.search(r"models/(.*):", request.path)[1]

    @staticmethod
    def streams(request):
        return request.path.endswith(":streamGenerateContent")

    @staticmethod
    def reply(turn, request):
        calls = [{"functionCall": {"name": "look_up", "args": arguments}} for arguments in turn.calls.values()]
        content = {"role": "model", "parts": calls or [{"text": turn.text}]}
        return {
            "responseId": turn.id,
            "modelVersion": turn.model,
            "candidates": [{"index": 0, "content": content, "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": turn.read,
                "cachedContentTokenCount": turn.cached,
                "candidatesTokenCount": turn.written - THINKING,
                "thoughtsTokenCount": THINKING,
                "totalTokenCount": turn.read + turn.written,
            },
        }

    @classmethod
    def events(cls, turn, request):
        whole = cls.reply(turn, request)
        if turn.text:
            first, rest = halves(turn.text)
            opening = {"index": 0, "content": {"role": "model", "parts": [{"text": first}]}}
            yield data(whole | {"candidates": [opening], "usageMetadata": {"promptTokenCount": turn.read}})
            whole["candidates"][0]["content"]["parts"] = [{"text": rest}]
        yield data(whole)


def at(path):
    endings = {
        "/chat/completions": ChatCompletions,
        "/responses": Responses,
        "/messages": Messages,
        "/embeddings": Embeddings,
        ":generateContent": Gemini,
        ":streamGenerateContent": Gemini,
    }
    return next(api for ending, api in endings.items() if path.endswith(ending))
