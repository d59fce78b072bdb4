"""Replies as the three APIs write them, whole or as streams."""

import json

from tests.stub_model import Raw

APIS = ("chat", "responses", "messages")
PATHS = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
REASONING = {
    "type": "reasoning",
    "id": "rs_1",
    "summary": [{"type": "summary_text", "text": "I should look."}],
    "encrypted_content": "opaque",
}
THINKING = {"type": "thinking", "thinking": "I should look.", "signature": "opaque"}
ARGUMENTS = {"city": "Oslo"}


def completion(text=None, call=None, thinks=False, cut=False):
    """Each API's reply read 100 tokens, 60 of them from the cache, and wrote 30. It stored 10 in the cache."""
    message = {"role": "assistant", "content": text} | ({"reasoning_content": "I should look."} if thinks else {})
    if call:
        function = {"name": call, "arguments": json.dumps(ARGUMENTS)}
        message["tool_calls"] = [{"id": "call_1", "type": "function", "function": function}]
    finish = "length" if cut else "tool_calls" if call else "stop"
    usage = {"prompt_tokens": 100, "completion_tokens": 30, "total_tokens": 130}
    usage["prompt_tokens_details"] = {"cached_tokens": 60, "cache_write_tokens": 10}
    return {"model": "m-1", "choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}


def response(text=None, call=None, thinks=False, cut=False):
    output = [REASONING] if thinks else []
    if text:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append(
            {"type": "message", "id": "msg_1", "role": "assistant", "status": "completed", "content": content}
        )
    if call:
        ids = {"id": "fc_1", "call_id": "call_1"}
        output.append({"type": "function_call", "name": call, "arguments": json.dumps(ARGUMENTS), **ids})
    usage = {"input_tokens": 100, "output_tokens": 30, "total_tokens": 130}
    usage["input_tokens_details"] = {"cached_tokens": 60, "cache_write_tokens": 10}
    usage["output_tokens_details"] = {"reasoning_tokens": 20}
    ending = {"status": "incomplete", "incomplete_details": {"reason": "max_output_tokens"}} if cut else {}
    fixed = {"id": "resp_1", "object": "response", "created_at": 1, "model": "m-1", "status": "completed"}
    fixed |= {"error": None, "parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return fixed | {"output": output, "usage": usage} | ending


def message(text=None, call=None, thinks=False, cut=False):
    content = [THINKING] if thinks else []
    if text:
        content.append({"type": "text", "text": text})
    if call:
        content.append({"type": "tool_use", "id": "call_1", "name": call, "input": ARGUMENTS})
    usage = {"input_tokens": 30, "output_tokens": 30, "cache_read_input_tokens": 60, "cache_creation_input_tokens": 10}
    stop = "max_tokens" if cut else "tool_use" if call else "end_turn"
    fixed = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m-1"}
    return fixed | {"content": content, "stop_reason": stop, "usage": usage}


def _halves(text):
    return text[: len(text) // 2], text[len(text) // 2 :]


def _completion_events(whole):
    [choice] = whole["choices"]
    said = choice["message"]
    deltas = [{name: half} for name in ("reasoning_content", "content") for half in _halves(said.get(name) or "")]
    for call in said.get("tool_calls", ()):
        first, second = _halves(call["function"]["arguments"])
        deltas.append({"tool_calls": [call | {"index": 0, "function": call["function"] | {"arguments": first}}]})
        deltas.append({"tool_calls": [{"index": 0, "function": {"arguments": second}}]})
    yield from ({"model": whole["model"], "choices": [{"index": 0, "delta": delta}]} for delta in deltas)
    yield {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}], "usage": whole["usage"]}


def _response_events(whole):
    yield {"type": "response.created", "response": whole | {"status": "in_progress", "output": [], "usage": None}}
    for index, item in enumerate(whole["output"]):
        place = {"output_index": index, "item_id": item["id"], "content_index": 0, "logprobs": []}
        yield {"type": "response.output_item.added", "output_index": index, "item": item}
        for half in _halves(item["content"][0]["text"]) if "content" in item else ():
            yield {"type": "response.output_text.delta", "delta": half, **place}
        for half in _halves(item["arguments"]) if "arguments" in item else ():
            yield {"type": "response.function_call_arguments.delta", "delta": half, **place}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
    yield {"type": f"response.{whole['status']}", "response": whole}


def _message_events(whole):
    start = {"content": [], "stop_reason": None, "usage": whole["usage"] | {"output_tokens": 1}}
    yield {"type": "message_start", "message": whole | start}
    for index, block in enumerate(whole["content"]):
        texts = {name: block[name] for name in ("text", "thinking") if name in block}
        deltas = [{"type": f"{name}_delta", name: half} for name, text in texts.items() for half in _halves(text)]
        empty = dict.fromkeys(texts, "")
        if "signature" in block:
            deltas.append({"type": "signature_delta", "signature": block["signature"]})
            empty["signature"] = ""
        if "input" in block:
            deltas += [
                {"type": "input_json_delta", "partial_json": each} for each in _halves(json.dumps(block["input"]))
            ]
            empty["input"] = {}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield from ({"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas)
        yield {"type": "content_block_stop", "index": index}
    usage = {"output_tokens": whole["usage"]["output_tokens"], "input_tokens": None}
    yield {"type": "message_delta", "delta": {"stop_reason": whole["stop_reason"]}, "usage": usage}
    yield {"type": "message_stop"}


WHOLE = {"chat": completion, "responses": response, "messages": message}
EVENTS = {"chat": _completion_events, "responses": _response_events, "messages": _message_events}


def encoded(events):
    names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    return "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in zip(names, events, strict=True))


def api_of(request):
    return next(api for api, path in PATHS.items() if request.path == path)


def as_asked(request, whole):
    """A stream, if the request asks for one."""
    if not request.body.get("stream"):
        return Raw(whole)
    return Raw(encoded(list(EVENTS[api_of(request)](whole))), headers={"Content-Type": "text/event-stream"})


def says(text=None, **more):
    """An answer for a StubModel, in whichever API it is asked."""
    return lambda request: as_asked(request, WHOLE[api_of(request)](text, **more))
