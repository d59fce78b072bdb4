"""Where models are served."""

import os
from collections.abc import Mapping
from urllib.parse import urlsplit

# For each API's provider: its own address, and the variables that SDKs take another from, strongest first.
ADDRESSES = {
    "openai": ("https://api.openai.com/v1", "OPENAI_BASE_URL", "OPENAI_API_BASE"),
    "anthropic": ("https://api.anthropic.com", "ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"),
    "gemini": ("https://generativelanguage.googleapis.com", "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_BASE"),
}
HOSTED = {urlsplit(address).netloc: provider for provider, (address, *_) in ADDRESSES.items()} | {
    "aiplatform.googleapis.com": "gemini",
    "api.cerebras.ai": "cerebras",
    "api.deepseek.com": "deepseek",
    "api.fireworks.ai": "fireworks",
    "api.groq.com": "groq",
    "api.mistral.ai": "mistral",
    "api.together.xyz": "together",
    "api.x.ai": "xai",
    "openrouter.ai": "openrouter",
}


def is_other_service(url: str, headers: Mapping[str, object]) -> bool:
    """Many services have a path that ends as a model's does, and some take a `model` and an `input` too."""
    base, _, last = url.rstrip("/").rpartition("/")
    if last == "messages":  # Only the Messages API takes this header, and it needs it.
        return "anthropic-version" not in headers
    if last not in ("responses", "embeddings"):
        return False
    is_from_an_sdk = "x-stainless-lang" in headers or "litellm" in str(headers.get("user-agent"))
    named = (_place(os.environ.get(variable, "")) for variable in ADDRESSES["openai"][1:])
    return not (is_from_an_sdk or urlsplit(base).netloc in HOSTED or _place(base) in named)


def _place(url: str) -> tuple[str, str]:
    parts = urlsplit(url)
    return parts.netloc.rpartition("@")[2].lower().removesuffix(":443").removesuffix(":80"), parts.path.rstrip("/")
