"""JMESPath, with which a metric picks a part of an output."""

from typing import Any

from bakeoff_core.errors import suggest


def compile_path(path: str) -> Any:
    """Raises ValueError for bad syntax, and for an unknown function, which JMESPath notices only on use."""
    import jmespath
    from jmespath.functions import Functions

    expression = jmespath.compile(path)
    known = Functions.FUNCTION_TABLE
    nodes: list[Any] = [expression.parsed]
    for node in nodes:
        if node["type"] == "function_expression" and node["value"] not in known:
            raise ValueError(f"there is no function {node['value']!r}. {suggest(node['value'], known)}")
        nodes += [child for child in node["children"] if isinstance(child, dict)]
    return expression
