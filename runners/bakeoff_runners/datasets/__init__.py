"""From the files that people bring to cases."""

from bakeoff_runners.datasets.cases import load_cases
from bakeoff_runners.datasets.tables import read_table

__all__ = ["load_cases", "read_table"]
