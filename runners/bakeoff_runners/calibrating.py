"""Calibrates a Judge outside any run, in a pod or on a laptop."""

from pathlib import Path
from typing import Any

from bakeoff_core.evidence import Calibration
from bakeoff_core.resources import JudgeSpec
from bakeoff_runners.allowance import Allowance
from bakeoff_runners.judges.calibrate import calibrate
from bakeoff_runners.models import ModelClient
from bakeoff_runners.usercode.supervisor import UserCode


class _Memos:
    """It keeps only what this calibration asks for, so that verdicts on labels that have gone do not pile up."""

    def __init__(self, earlier: dict[str, Any]) -> None:
        self.used: dict[str, Any] = {}
        self._earlier = earlier

    async def recall(self, key: str) -> Any:
        if key in self._earlier:
            self.keep(key, self._earlier[key])
        return self.used.get(key)

    def keep(self, key: str, value: Any) -> None:
        self.used[key] = value


async def calibrate_alone(judge: JudgeSpec, folder: Path, earlier_verdicts: dict[str, Any]) -> Calibration:
    memos = _Memos(earlier_verdicts)
    async with ModelClient(Allowance()) as models, UserCode(folder, models) as code:
        measured = await calibrate(judge, folder, models, memos, code)
    measured.verdicts = memos.used
    return measured
