"""A request, a reply and a stream of each model API, with most of the fields that are read."""

import json

GEMINI = "models/m:generateContent"
SCHEMA = {"type": "object"}
CALL = {"id": "c", "type": "function", "function": {"name": "f", "arguments": "{}"}}
ITEM = {"type": "function_call", "call_id": "c", "name": "f", "arguments": "{}"}
BLOCK = {"type": "tool_use", "id": "c", "name": "f", "input": {"a": 1}}
PART = {"functionCall": {"id": "c", "name": "f", "args": {"a": 1}}}
TEXT = {"type": "text", "text": "Hi"}
REQUESTS = {
    "chat/completions": {
        "model": "m",
        "messages": [
            {"role": "user", "content": [TEXT, {"type": "image_url", "image_url": {"url": "u"}}]},
            {"role": "assistant", "tool_calls": [CALL]},
            {"role": "tool", "tool_call_id": "c", "content": "7"},
        ],
        "tools": [{"type": "function", "function": {"name": "f"}}],
        "n": 2,
        "max_tokens": 5,
        "stream": True,
        "stream_options": {},
        "service_tier": "flex",
    },
    "responses": {
        "model": "m",
        "instructions": "Help.",
        "input": [
            {"role": "user", "content": [{"type": "input_text", "text": "Hi"}, {"type": "input_file", "file_id": "f"}]},
            ITEM,
            {"type": "function_call_output", "call_id": "c", "output": "7"},
        ],
        "tools": [{"type": "function", "name": "f"}, {"type": "shell", "environment": {"type": "local"}}],
        "text": {"format": {"type": "json_schema", "schema": SCHEMA}},
        "tool_choice": {"type": "function", "name": "f"},
    },
    "messages": {
        "model": "m",
        "system": [TEXT],
        "messages": [
            {"role": "user", "content": [TEXT, {"type": "image", "source": {"type": "url", "url": "u"}}]},
            {"role": "assistant", "content": [BLOCK]},
            {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [TEXT]}]},
        ],
        "tools": [{"name": "f", "input_schema": SCHEMA}],
        "max_tokens": 5,
        "tool_choice": {"type": "any"},
        "output_config": {"format": {"schema": SCHEMA}},
    },
    GEMINI: {
        "systemInstruction": {"parts": [{"text": "Help."}]},
        "contents": [
            {"parts": [{"text": "Hi"}]},
            {"role": "model", "parts": [PART]},
            {"role": "user", "parts": [{"functionResponse": {"name": "f", "response": {"a": 7}}}]},
        ],
        "tools": [{"functionDeclarations": [{"name": "f"}]}],
        "generationConfig": {"candidateCount": 2, "responseModalities": ["TEXT"]},
    },
    "embeddings": {"model": "m", "input": ["Hi"]},
}

CHAT_USAGE = {"prompt_tokens": 3, "completion_tokens": 4, "prompt_tokens_details": {"cached_tokens": 1}}
SAID = {"content": "Hi", "reasoning_content": "Hm", "tool_calls": [CALL]}
RESPONSE = {
    "status": "completed",
    "model": "m",
    "service_tier": "default",
    "output": [
        {"type": "reasoning", "summary": [{"text": "Hm"}]},
        {"type": "message", "content": [{"type": "output_text", "text": "Hi"}]},
        ITEM,
    ],
    "usage": {"input_tokens": 3, "output_tokens": 4, "input_tokens_details": {"cached_tokens": 1}},
}
MESSAGE = {
    "content": [{"type": "thinking", "thinking": "Hm"}, TEXT, BLOCK],
    "stop_reason": "tool_use",
    "usage": {"input_tokens": 3, "output_tokens": 4, "cache_read_input_tokens": 1, "iterations": [{"type": "message"}]},
}
CHUNK = {
    "candidates": [{"content": {"parts": [{"text": "Hi", "thought": False}, PART]}, "finishReason": "STOP"}],
    "promptFeedback": {"blockReason": None},
    "usageMetadata": {"promptTokenCount": 3, "candidatesTokenCount": 4, "cachedContentTokenCount": 1},
}
REPLIES = {
    "chat/completions": (
        {"choices": [{"message": SAID, "finish_reason": "stop"}], "usage": CHAT_USAGE},
        [
            {"choices": [{"delta": SAID}]},
            {"choices": [{"finish_reason": "stop"}]},
            {"choices": [], "usage": CHAT_USAGE},
        ],
    ),
    "responses": (
        RESPONSE,
        [{"type": "response.output_item.done", "item": ITEM}, {"type": "response.completed", "response": RESPONSE}],
    ),
    "messages": (
        MESSAGE,
        [
            {"type": "message_start", "message": {"usage": MESSAGE["usage"]}},
            {"type": "content_block_start", "index": 0, "content_block": TEXT},
            {"type": "content_block_delta", "index": 0, "delta": {"text": "!"}},
            {"type": "content_block_start", "index": 1, "content_block": BLOCK},
            {"type": "content_block_delta", "index": 1, "delta": {"partial_json": "{}"}},
            {"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 5}},
        ],
    ),
    GEMINI: (CHUNK, [{"candidates": [{"content": {"parts": [{"text": "So"}]}}]}, CHUNK]),
}


def stream_of(events):
    return "".join(f"data: {json.dumps(event)}\n\n" for event in events).encode()
