"""Draws a template as a whole page. Users' text reaches it only through escaping, `texts`, or as JSON."""

import base64
import hashlib
import re
from datetime import UTC, datetime
from functools import cache
from importlib.resources import files
from typing import Any

import jinja2
import msgspec
from markupsafe import Markup, escape

from bakeoff_core import wording
from bakeoff_core.queries.references import reference_to
from bakeoff_views.page import texts
from bakeoff_views.page.intervals import Scale
from bakeoff_views.report import headline, runs, trials

_ASSETS = files("bakeoff_views.page") / "assets"


def draw(template: str, **values: Any) -> Markup:
    return Markup(environment().get_template(template).render(values))


def policy(*, served: bool) -> str:
    """A page may use its own style and scripts. One that is served may also ask its server."""
    own = "'self'" if served else "'none'"
    return (
        f"default-src 'none'; img-src data:; style-src {_hash('page.css')}; "
        f"script-src {_hash('page.js')} {_hash('app.js' if served else 'file.js')}; "
        f"base-uri 'none'; connect-src {own}; form-action {own}"
    )


@cache
def environment() -> jinja2.Environment:
    def finalize(value: Any) -> Any:
        return texts.readable(value) if isinstance(value, str) and not isinstance(value, Markup) else value

    made = jinja2.Environment(
        loader=jinja2.FunctionLoader(_asset),
        autoescape=True,
        finalize=finalize,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    made.globals |= {"wording": wording, "headline": headline, "trials": trials, "runs": runs}
    made.globals |= {"reference_to": reference_to, "scale_over": Scale.over, "asset": lambda name: Markup(_asset(name))}
    made.filters |= {"with_code": _with_code, "formatted": texts.formatted}
    made.filters |= {"kind": lambda block: type(block).__name__, "as_data": _as_data, "when": _when}
    return made


@cache
def _asset(name: str) -> str:
    return (_ASSETS / name).read_text(encoding="utf-8")


@cache
def _hash(name: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(_asset(name).encode()).digest()).decode()}'"


def _with_code(text: str) -> Markup:
    """For bakeoff's own sentences, which put fields and commands between backticks."""
    return Markup(re.sub(r"`([^`\n]+)`", r"<code>\1</code>", str(escape(texts.readable(text)))))


def _as_data(value: Any) -> Markup:
    """JSON in which nothing can end its script element, or start a comment there."""
    encoded = msgspec.json.encode(value, enc_hook=str)
    return Markup(re.sub(rb"<(?=!|/?script)", rb"\\u003c", encoded, flags=re.IGNORECASE).decode())


def _when(seconds: float) -> str:
    return f"{datetime.fromtimestamp(seconds, UTC):%Y-%m-%d %H:%M} UTC"
