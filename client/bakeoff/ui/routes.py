"""Which screen each path has, and the page that says what to do when one cannot be drawn."""

import logging

from bakeoff.cluster.kubectl import ClusterError
from bakeoff.ui import comparing, screens
from bakeoff.ui.base import Redirect, Screen, Visit, WebApp
from bakeoff.ui.labels import Labeller
from bakeoff_core.errors import InvalidInput
from bakeoff_core.queries.protocol import NoRuns, NoSuchRun, RunPruned
from bakeoff_core.store import StoreError
from bakeoff_views.page.addresses import Links

_FIRST_STEPS = "bakeoff init demo\nbakeoff run demo/experiment.yaml"
_TRIES_AGAIN = "This page tries again by itself."


def table() -> list[tuple[str, str, Screen]]:
    labeller = Labeller()
    return [
        ("GET", "", screens.experiments),
        ("GET", "experiments/{name}", screens.history),
        ("GET", "runs/{name}", screens.verdict),
        ("GET", "runs/{name}/cases", screens.cases),
        ("GET", "runs/{name}/case", screens.case),
        ("GET", "runs/{name}/compare", comparing.compare),
        ("GET", "runs/{name}/label", labeller.ask),
        ("POST", "runs/{name}/label", labeller.save),
        ("GET", "runs/{name}/disputes", labeller.disputes),
        ("GET", "{name:.*}", _unknown),
    ]


def _unknown(_: WebApp, visit: Visit) -> str:
    raise NoSuchRun(f"Nothing is at {visit.name[:200]!r}.")


def answer(app: WebApp, screen: Screen, visit: Visit) -> tuple[int, str | Redirect]:
    """A page, with its HTTP status."""
    home = "All Experiments", app.base
    try:
        return 200, screen(app, visit)
    except NoRuns as error:
        advice = "Run an Experiment, and it will appear here. This makes one that needs no key:"
        return 200, app.notice("Nothing has been run yet", str(error), advice=advice, commands=_FIRST_STEPS, live=True)
    except RunPruned as error:
        others = "Its other runs", f"{app.base}experiments/{visit.name.partition('@')[0]}"
        return 410, app.notice("This run was pruned", str(error), way_out=others)
    except NoSuchRun as error:
        return 404, app.notice("There is no such page", str(error), way_out=home)
    except InvalidInput as error:
        way_out = ("Back to the run", Links(app.base, visit.name).run) if visit.name else home
        title = "The label was not saved" if visit.form else "That cannot be shown"
        return 400, app.notice(title, str(error), way_out=way_out)
    except ClusterError as error:
        title, cause = "The cluster cannot be reached", str(error)
        advice = "Check your connection and your login with `kubectl get experiments`."
    except (StoreError, OSError) as error:
        title, cause, advice = "A file or the store cannot be used", str(error), ""
    except Exception:
        logging.exception("This is a fault in bakeoff.")
        return 500, app.notice("This is a fault in bakeoff", "The terminal has the details.", way_out=home)
    if visit.form:  # Trying again would show the next output, as if this label had been saved.
        return 503, app.notice("The label was not saved", cause, advice=f"{advice} Then reload this page.")
    return 503, app.notice(title, cause, advice=f"{advice} {_TRIES_AGAIN}", live=True)
