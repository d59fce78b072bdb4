"""Arguments and options that several commands take."""

from contextlib import AbstractContextManager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from bakeoff_core.errors import InvalidInput

if TYPE_CHECKING:
    from bakeoff_core.queries.protocol import Reader

KUBECTL = "kubectl"


class Format(StrEnum):
    TEXT = "text"
    MD = "md"
    JSON = "json"


Files = Annotated[list[Path], typer.Argument(metavar="FILE", help="Manifests, or folders of them.")]
Output = Annotated[Format, typer.Option("--output", "-o", help="How to print it.")]
Overrides = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="PATH=VALUE", help="Change a field of the spec, or judges.NAME.FIELD. Repeatable."),
]
Variants = Annotated[
    list[str] | None, typer.Option("--variant", metavar="NAME", help="Only this one and the baseline. May be repeated.")
]
AllCases = Annotated[bool, typer.Option("--all-cases", help="Run every case, even if the gate could stop early.")]
Run = Annotated[
    str,
    typer.Argument(
        metavar="RUN", show_default=False, help="NAME, NAME@3, a name's start or a tag. Default: the latest run."
    ),
]
Namespace = Annotated[
    str | None, typer.Option("--namespace", "-n", metavar="NAME", help="Read the cluster's store, in this namespace.")
]
Variant = Annotated[
    str | None, typer.Option("--variant", "--trial", metavar="NAME", help="Only this variant or Trial.")
]
Model = Annotated[str | None, typer.Option("--model", metavar="TEXT", help="Only Trials whose model's name has this.")]
Tag = Annotated[str | None, typer.Option("--tag", metavar="TAG", help="Only a run with this tag.")]
Tags = Annotated[list[str] | None, typer.Option("--tag", metavar="TAG", help="Name the run, and keep it.")]
Full = Annotated[bool, typer.Option("--full", help="Cut no text short, and show trajectories.")]


def reader_for(context: typer.Context, namespace: str | None) -> "AbstractContextManager[Reader]":
    from bakeoff.readers import open_reader

    return open_reader(namespace, cluster=context.obj == KUBECTL)


def seconds_in(text: str, option: str) -> float:
    from pydantic import TypeAdapter, ValidationError

    from bakeoff_core.spec.base import Duration

    try:
        return TypeAdapter(Duration).validate_python(text)
    except ValidationError:
        raise InvalidInput(f"{option} {text!r} is not a time above 0. Write one such as 90s, 12h or 30d.") from None


def tagged(run: str, tag: str | None) -> str:
    if tag is not None and "@" in run:
        raise InvalidInput(f"{run} names a run already. Leave out --tag, or what follows the @.")
    return run if tag is None else f"{run or '*'}@{tag}"
