"""Applies the planner's decisions to the store, and answers runners. The operator and the local engine share it."""

from bakeoff_core.coordinator.live import LiveRun, View
from bakeoff_core.coordinator.registry import Coordinator
from bakeoff_core.coordinator.setup import Setup, check_spec

__all__ = ["Coordinator", "LiveRun", "Setup", "View", "check_spec"]
