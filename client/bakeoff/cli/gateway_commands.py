"""The gateway, on this machine."""

from typing import TYPE_CHECKING, Annotated

import typer

from bakeoff.cli import collector
from bakeoff_core.errors import InvalidInput

if TYPE_CHECKING:
    from bakeoff_gateway.server import Gateway

app = typer.Typer()


@app.command()
def gateway(
    source: Annotated[str, typer.Argument(help="The name that Experiments ask for, in dataset.traffic.source.")],
    upstream: Annotated[str | None, typer.Option(metavar="URL", help="Be a proxy for this base URL.")] = None,
    mirror: Annotated[bool, typer.Option("--mirror", help="Take a mirror's copies, and forward nothing.")] = False,
    port: Annotated[int, typer.Option(metavar="PORT", help="Where to listen.")] = 8080,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    metrics_port: Annotated[int | None, typer.Option(metavar="PORT", help="Serve /metrics here.")] = None,
    conversation_header: Annotated[
        str, typer.Option(metavar="NAME", help="The request header that names a conversation.")
    ] = "x-conversation-id",
    redact: Annotated[
        str, typer.Option(metavar="KINDS", help="Personal details to replace. Secrets always are.")
    ] = "email,card,phone",
    patterns: Annotated[
        list[str] | None, typer.Option("--pattern", metavar="REGEX", help="Replace this too. May be repeated.")
    ] = None,
) -> None:
    """Capture live requests, for the Experiments that ask for them.

    Captures go to the store in this folder, or to BAKEOFF_STORE, so start `bakeoff run` on the same one.

    \b
    Examples:
      bakeoff gateway checkout --upstream https://api.openai.com/v1
      bakeoff gateway checkout --mirror --port 8081
    """
    from pydantic import ValidationError

    from bakeoff.readers import local_store_location
    from bakeoff_core.capture import LocalSink
    from bakeoff_core.store import Store
    from bakeoff_gateway import server
    from bakeoff_gateway.settings import GatewaySettings

    try:
        settings = GatewaySettings(
            source=source,
            upstream=upstream,
            mirror=mirror,
            host=host,
            port=port,
            metrics_port=metrics_port,
            conversation_header=conversation_header,
            redact=redact.replace(",", " ").split(),
            patterns=patterns or [],
        )
    except ValidationError as error:
        fault = error.errors()[0]
        raise InvalidInput(": ".join([*map(str, fault["loc"]), fault["msg"].removeprefix("Value error, ")])) from None
    with Store(location := local_store_location()) as store:  # A store that cannot be used is said at the start.
        place = store.folder or "PostgreSQL"

    def started(serving: "Gateway") -> None:
        collector.resume()
        role = "Mirror requests to" if mirror else "Set your client's base URL to"
        typer.echo(f"{role} http://{host}:{serving.port}/v1")
        typer.echo(f"It captures to {place} while an Experiment asks for the source {source}. Ctrl-C stops it.")

    typer.echo(_summary(server.run(settings, LocalSink(location, source), started)))


def _summary(ended: "Gateway") -> str:
    recorder = ended.recorder
    parts = [f"Requests: {ended.requests:,}", f"Captured: {recorder.captured:,}"]
    for name, counts in (("Skipped", +recorder.skips), ("Dropped", +recorder.drops)):
        if counts:
            parts.append(f"{name}: " + ", ".join(f"{count:,} {reason}" for reason, count in counts.most_common()))
    return ". ".join(parts) + "."
