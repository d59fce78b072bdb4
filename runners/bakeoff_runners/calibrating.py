"""Calibrates a Judge outside any run, in a pod or on a laptop."""

from pathlib import Path
from typing import Any

from bakeoff_core.evidence import Calibration
from bakeoff_core.resources import JudgeSpec
from bakeoff_runners.allowance import Allowance
from bakeoff_runners.judges.calibrate import calibrate
from bakeoff_runners.models import ModelClient
from bakeoff_runners.usercode import UserCode


class _Memos(dict[str, Any]):
    """A calibration is stored whole, so its verdicts need last no longer than it takes."""

    async def recall(self, key: str) -> Any:
        return self.get(key)

    def keep(self, key: str, value: Any) -> None:
        self[key] = value


async def calibrate_alone(judge: JudgeSpec, folder: Path) -> Calibration:
    async with ModelClient(Allowance()) as models, UserCode(folder, models) as code:
        return await calibrate(judge, folder, models, _Memos(), code)
