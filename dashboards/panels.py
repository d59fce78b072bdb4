"""The kinds of panel that the dashboards are made of. Each takes its PromQL queries by their names."""

from collections.abc import Mapping, Sequence
from string import ascii_uppercase
from typing import Any

from grafana_foundation_sdk.builders import common, dashboard, prometheus, stat, table, timeseries, xychart
from grafana_foundation_sdk.models import xychart as xy
from grafana_foundation_sdk.models.common import (
    BigValueColorMode,
    BigValueGraphMode,
    BigValueTextMode,
    DataSourceRef,
    LegendDisplayMode,
    LegendPlacement,
)
from grafana_foundation_sdk.models.dashboard import (
    DashboardLinkType,
    DataTransformerConfig,
    DynamicConfigValue,
    VariableOption,
    VariableRefresh,
    VariableSort,
)
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

Queries = Mapping[str, str]

_SOURCE = DataSourceRef("prometheus", "${datasource}")


def board(name: str, title: str, variables: Sequence[dashboard.QueryVariable], rows: Mapping[str, list[Any]]) -> Any:
    others = dashboard.DashboardLink("bakeoff").type(DashboardLinkType.DASHBOARDS).tags(["bakeoff"]).keep_time(True)
    made = dashboard.Dashboard(f"bakeoff / {title}").uid(f"bakeoff-{name}").tags(["bakeoff"]).link(others)
    made.refresh("30s").time("now-6h", "now").variables([dashboard.DatasourceVariable("datasource").type("prometheus")])
    for each in variables:
        made.with_variable(each)
    for heading, panels in rows.items():
        made.with_row(dashboard.Row(heading))
        for panel in panels:
            made.with_panel(panel)
    built = made.build()
    for number, panel in enumerate(built.panels or (), 1):
        panel.id_val = number
        if panel.type_val == "xychart":
            # Grafana takes a panel with no version for one of the old format, and converts it to show one series.
            panel.plugin_version = "11.1.0"
    return built


def choice(label: str, series: str, *, many: bool = False, default: str | None = None) -> dashboard.QueryVariable:
    """A variable that offers the values of a label."""
    variable = dashboard.QueryVariable(label).datasource(_SOURCE).query(f"label_values({series}, {label})")
    variable.refresh(VariableRefresh.ON_TIME_RANGE_CHANGED).sort(VariableSort.ALPHABETICAL_ASC)
    if many:
        variable.multi(True).include_all(True).all_value(".*").current(VariableOption(True, "All", "$__all"))
    return variable.current(VariableOption(True, default, default)) if default else variable


def number(title: str, query: str, unit: str = "short") -> stat.Panel:
    return _tile(title, _query(query).instant()).unit(unit)


def word(title: str, query: str, label: str) -> stat.Panel:
    """Shows a label of the one series that the query gives."""
    return _tile(title, _query(query).instant().legend_format(f"{{{{{label}}}}}")).text_mode(BigValueTextMode.NAME)


def graph(title: str, queries: Queries, unit: str = "short", width: int = 8) -> timeseries.Panel:
    panel = timeseries.Panel().title(title).datasource(_SOURCE).span(width).height(8).unit(unit).legend(_legend())
    for letter, (legend, query) in zip(ascii_uppercase, queries.items(), strict=False):
        panel.with_target(_query(query, letter).range().legend_format(legend))
    return panel.axis_soft_min(0)


def grid(title: str, columns: Queries, order: str, units: Mapping[str, str], width: int = 24) -> table.Panel:
    """A row for each set of labels, and a column for each query."""
    panel: table.Panel = _joined(table.Panel(), title, columns, width)
    for column, unit in units.items():
        panel.override_by_name(column, [DynamicConfigValue("unit", unit)])
    return panel.sort_by([common.TableSortByFieldState().display_name(order).desc(True)])


def linked(panel: table.Panel, column: str, url: str) -> table.Panel:
    return panel.override_by_name(column, [DynamicConfigValue("links", [{"title": "Open", "url": url}])])


def scatter(title: str, axes: Queries, label: str, x_unit: str) -> xychart.Panel:
    """A point for each value of a label. The first query is x, and the second y."""
    panel: xychart.Panel = _joined(xychart.Panel(), title, axes, 12)
    panel.with_transformation(DataTransformerConfig("partitionByValues", options={"fields": [label]}))
    panel.override_by_name(next(iter(axes)), [DynamicConfigValue("unit", x_unit)])
    panel.mapping(xy.SeriesMapping.AUTO).series([xychart.XYSeriesConfig()]).legend(_legend())
    return panel.show(xy.XYShowMode.POINTS).point_size(xychart.XychartFieldConfigPointSize().fixed(10))


def _joined(panel: Any, title: str, columns: Queries, width: int) -> Any:
    names = {}
    for letter, (name, query) in zip(ascii_uppercase, columns.items(), strict=False):
        panel.with_target(_query(query, letter).instant().format(PromQueryFormat.TABLE))
        names[f"Value #{letter}"] = name
    tidy = DataTransformerConfig("organize", options={"excludeByName": {"Time": True}, "renameByName": names})
    panel.transformations([DataTransformerConfig("merge", options={}), tidy])
    return panel.title(title).datasource(_SOURCE).span(width).height(9)


def _tile(title: str, query: prometheus.Dataquery) -> stat.Panel:
    panel = stat.Panel().title(title).datasource(_SOURCE).span(4).height(4).with_target(query)
    panel.reduce_options(common.ReduceDataOptions().calcs(["lastNotNull"]))
    return panel.color_mode(BigValueColorMode.NONE).graph_mode(BigValueGraphMode.NONE)


def _query(text: str, letter: str = "A") -> prometheus.Dataquery:
    return prometheus.Dataquery().expr(text).ref_id(letter)


def _legend() -> common.VizLegendOptions:
    return (
        common.VizLegendOptions()
        .show_legend(True)
        .display_mode(LegendDisplayMode.LIST)
        .placement(LegendPlacement.BOTTOM)
    )
