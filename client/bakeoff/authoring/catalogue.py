"""Every check and its settings, as the resource models describe them."""

from collections.abc import Collection, Iterator
from importlib.metadata import entry_points

from pydantic import BaseModel

from bakeoff.authoring.writing import flow
from bakeoff_core.errors import InvalidInput, suggest
from bakeoff_core.spec.base import Json, yaml_name
from bakeoff_core.spec.metrics import CHECKS, LOWER_IS_BETTER, Metric
from bakeoff_runners.checks.calls import PLUGIN_GROUP
from bakeoff_views.report.blocks import Block, Fields, Heading, Paragraph


def _settings(model: type[BaseModel], skipped: Collection[str] = ()) -> list[Json]:
    return [
        {
            "name": yaml_name(name),
            "description": info.description or "",
            "required": info.is_required(),
            "default": None if info.is_required() else info.default,
        }
        for name, info in model.model_fields.items()
        if name not in skipped
    ]


def checks(only: str | None = None) -> list[Json]:
    known = {yaml_name(name): name for name in CHECKS}
    if only is not None and only not in known:
        raise InvalidInput(f"There is no check {only!r}. {suggest(only, known)}")
    return [
        {"name": name, "description": Metric.model_fields[kind].description, "settings": _settings(CHECKS[kind])}
        for name, kind in known.items()
        if only in (None, name)
    ]


def _described(settings: list[Json]) -> list[tuple[str, str]]:
    def ending(setting: Json) -> str:
        if setting["required"]:
            return " Required."
        return "" if setting["default"] in (None, "", [], {}) else f" Default: {flow(setting['default'])}."

    return [(setting["name"], setting["description"] + ending(setting)) for setting in settings]


def blocks(only: str | None = None) -> Iterator[Block]:
    for check in checks(only):
        yield Heading(f"{check['name']}: {check['description']}")
        yield Fields(_described(check["settings"]) or [("{}", "It has no settings.")])
    yield Heading("Beside its check, any metric takes")
    yield Fields(_described(_settings(Metric, CHECKS)))
    if only in (None, "plugin") and (plugins := sorted(entry_points(group=PLUGIN_GROUP).names)):
        yield Paragraph(f"Installed for `plugin`: {', '.join(plugins)}.")
    yield Paragraph(
        "A metric is written as {name: accuracy, exact: {}}, and gives 0..1 for each case. "
        f"Always measured: score, which is their weighted mean, and {', '.join(LOWER_IS_BETTER)}.",
        "quiet",
    )
