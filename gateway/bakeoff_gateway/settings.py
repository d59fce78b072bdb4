"""How a gateway is set up, by its chart or by `bakeoff gateway`."""

from typing import Self

from pydantic import Field, model_validator
from yarl import URL

from bakeoff_core.capture.redaction import KINDS
from bakeoff_core.spec.base import Duration, Model, Name


class GatewaySettings(Model):
    source: Name
    upstream: str | None = Field(None, description="The base URL that clients used before.")
    mirror: bool = False
    host: str = "127.0.0.1"
    port: int = Field(8080, ge=0, le=65535)
    metrics_port: int | None = Field(None, ge=0, le=65535)
    conversation_header: str = "x-conversation-id"
    redact: list[str] = Field(list(KINDS), description="The kinds of personal detail to remove.")
    patterns: list[str] = Field([], description="Regular expressions for anything else to remove.")
    linger: Duration | None = Field(None, description="After SIGTERM, how long it still takes new connections.")
    drain: Duration = Field(600, description="And then, how long it waits for the requests in flight.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.mirror == (self.upstream is not None):
            raise ValueError("set exactly one of upstream, for a proxy, and mirror")
        if self.upstream is not None:
            url = URL(self.upstream)
            if url.scheme not in ("http", "https") or not url.host or url.query or url.user or url.password:
                raise ValueError("upstream must be a base URL with no key or query, such as https://api.openai.com/v1")
        return self
