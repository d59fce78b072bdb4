"""The command that opens the web app."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from bakeoff.cli import collector
from bakeoff.cli.options import KUBECTL, Namespace
from bakeoff.cli.output import say

app = typer.Typer()


@app.command()
def ui(
    context: typer.Context,
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[FILE]...", exists=True, help="Manifests that say where labels go. Default: those here."
        ),
    ] = None,
    port: Annotated[
        int | None, typer.Option(min=0, max=65535, metavar="N", help="Default: 7437, or a free one.")
    ] = None,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    namespace: Namespace = None,
) -> None:
    """Watch runs, read cases and label, in a browser.

    It listens on 127.0.0.1, and prints its address, which holds a token.

    \b
    Examples:
      bakeoff ui
      bakeoff ui -n team-a --port 8080 --no-browser
    """
    from bakeoff.readers import local_store_location, open_reader
    from bakeoff.ui import server
    from bakeoff.ui.base import WebApp
    from bakeoff_core import loops

    in_cluster = context.obj == KUBECTL or namespace is not None
    if in_cluster:
        place = f"the namespace {namespace}" if namespace else "the cluster"
    else:  # A database's URL may hold a password.
        place = "PostgreSQL" if "://" in str(location := local_store_location()) else str(location)
    with server.listen(port) as listener, open_reader(namespace, cluster=in_cluster, lasting=True) as reader:
        say("Anyone on this machine who has this address can read your cases. Stop it with Ctrl-C.")
        collector.resume()
        with suppress(KeyboardInterrupt):
            web_app = WebApp(reader, server.new_base(), place, files or ())
            loops.run(server.serve(web_app, listener, browser=not no_browser))
