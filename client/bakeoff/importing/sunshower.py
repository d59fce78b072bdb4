"""A pySunshower ExperimentSet: its teams become variants, and its judges Judges."""

import re
from typing import Any

from bakeoff.authoring.writing import literal, slug
from bakeoff.importing.conversion import Conversion, listed
from bakeoff_core.errors import InvalidInput
from bakeoff_core.spec.base import Json
from bakeoff_core.spec.metrics import RESERVED

_SCALE = re.compile(r"\b(\d{1,2}) ?(?:-|to) ?(\d{1,2}) scale|scale (?:of|from) (\d{1,2}) ?(?:-|to) ?(\d{1,2})\b")


def convert(document: Json, result: Conversion) -> None:
    result.fields(document, "the file", ("apiVersion", "kind", "metadata", "spec"))
    metadata = result.fields(document.get("metadata"), "metadata", ("name", "description"))
    spec = result.fields(document.get("spec"), "spec", ("task", "trials", "teams", "judges"))
    if not spec.get("task") or not spec.get("teams"):
        raise InvalidInput("an ExperimentSet needs `spec.task` and `spec.teams`.")
    result.name = slug(str(metadata.get("name", "")), result.name)
    variants: dict[str, Json] = {}
    names: dict[str, str] = {}
    for number, given in enumerate(listed(spec["teams"]), 1):
        where = f"team {number}"
        team = result.fields(given, where, ("name", "agents"))
        names[str(team.get("name"))] = name = slug(str(team.get("name", "")), "team", variants)
        variants[name] = {"name": name, "team": {"task": "{{ task }}", "agents": _agents(team, where, result)}}
    metrics: dict[str, Json] = {}
    for number, judge in enumerate(listed(spec.get("judges")), 1):
        _judge(judge, f"judge {number}", names, metrics, result)
    result.spec = {
        **({"description": str(metadata["description"])} if metadata.get("description") else {}),
        "dataset": {"cases": [{"task": spec["task"]}]},
        "repeats": spec.get("trials", 1),
        "variants": list(variants.values()),
        "metrics": list(metrics.values()),
    }


def _agents(team: Json, where: str, result: Conversion) -> list[Json]:
    agents: dict[str, Json] = {}
    for number, given in enumerate(listed(team.get("agents")), 1):
        here = f"{where}, agent {number}"
        agent = result.fields(given, here, ("name", "model", "harness"))
        settings, prompt = _model(agent, here, result)
        name = slug(str(agent.get("name", "")), "agent", agents)
        agents[name] = {"name": name, **settings} | ({"system": literal(prompt)} if prompt else {})
    if len(agents) > 1:
        result.change(where, "its agents work in sequence, each building on the last; `team.mode` has other ways")
    return list(agents.values())


def _model(owner: Json, where: str, result: Conversion) -> tuple[Json, str]:
    """Its model's settings and tools, and its prompt."""
    model = result.fields(owner.get("model"), f"{where}, model", ("provider", "name", "prompt"))
    named = "/".join(str(model[part]) for part in ("provider", "name") if model.get(part))
    settings: Json = {"model": named} if model.get("name") else result.model(where)
    for tool in listed(result.fields(owner.get("harness"), f"{where}, harness", ("tools",)).get("tools")):
        if tool == "serper":
            settings["tools"] = [{"builtin": "serper"}]
        else:
            named = f"the tool {tool!r}" if isinstance(tool, str) else "a tool"
            result.lose(where, f"{named} is not built in; give it as an MCP server or a Python function")
    return settings, str(model.get("prompt") or "")


def _judge(given: Any, where: str, teams: dict[str, str], metrics: dict[str, Json], result: Conversion) -> None:
    judge = result.fields(given, where, ("name", "model", "harness", "metricsToEvaluate", "teamsToEvaluate"))
    name = slug(f"{result.name[:30]}-{judge.get('name', 'judge')}", "judge", result.judges)
    wanted = list(map(str, listed(judge.get("teamsToEvaluate", "all"))))
    for team in wanted:
        if team not in (*teams, "all"):
            result.lose(where, f"`teamsToEvaluate` names {team!r}, which is no team")
    limit = {} if "all" in wanted else {"variants": [teams[team] for team in wanted if team in teams]}
    questions = []
    for number, each in enumerate(listed(judge.get("metricsToEvaluate")), 1):
        metric = result.fields(each, f"{where}, metric {number}", ("metric", "prompt"))
        label = str(metric.get("metric", ""))
        title = slug(f"{label}-judged" if label.lower() in RESERVED else label, "metric", [*RESERVED, *metrics])
        if label.lower() in RESERVED:
            result.change(f"{where}, {label}", f"it is named {title}, since {label.lower()} is always measured")
        questions.append({"name": title} | _question(str(metric.get("prompt") or label), f"{where}, {label}", result))
        metrics[title] = {"name": title, "judge": {"name": name}} | limit
    if not questions:
        result.lose(where, "it has no `metricsToEvaluate`")
        return
    settings, prompt = _model(judge, where, result)
    sees = ["input", "output", "trajectory", "usage"]
    result.judges[name] = settings | {"instructions": prompt, "sees": sees, "questions": questions}


def _question(rubric: str, where: str, result: Conversion) -> Json:
    rubric = literal(rubric.strip())
    scale = _SCALE.search(rubric)
    low, high = map(int, filter(None, scale.groups())) if scale else (0, 0)
    if 0 < high - low < 20:
        result.change(where, f"its scale of {low} to {high} is scored from 0 to 1, with {high} as the best")
        return {"ask": rubric, "levels": [str(level) for level in range(low, high + 1)]}
    if re.search(r"(?i)\b(penali[sz]e|deduct)", rubric):
        result.change(where, "points are not counted: it scores 1 with no penalty, and 0 with any")
        return {"ask": f"Does the work escape any penalty under this rule? {rubric}"}
    result.change(where, "it is asked as a yes/no question")
    return {"ask": f"Is this requirement met? {rubric}"}
