from unittest.mock import Mock

from bakeoff_core.records.evidence import Calibration
from bakeoff_core.store import calibrations
from bakeoff_operator.controllers.judge_plan import JudgeState
from bakeoff_operator.controllers.judges import Judges, LastJudgePass
from bakeoff_operator.kube.objects import JUDGE, Key


async def test_a_judges_verdicts_outlive_an_edit_but_not_a_rerun_or_a_namespace(store):
    context = Mock(**{"evidence.store.return_value": store})
    judges, judge, first = Judges(context), Key(JUDGE, "team", "j"), JudgeState(None, None, "first")
    judges.known[judge] = LastJudgePass(first)
    await judges.save(judge, "first", Calibration(verdicts={"asked": ["yes", "why"]}))
    await judges.save(judge, "older", Calibration(verdicts={"asked": ["no", "stale"]}))
    assert judges.verdicts(judge, JudgeState(None, None, "edited")) == {"asked": ["yes", "why"]}
    assert judges.verdicts(judge, JudgeState(None, None, "again", rerun="now")) == {}
    assert judges.verdicts(Key(JUDGE, "other", "j"), first) == {}
    with store.read() as db:
        assert calibrations.get(db, "team", "j", "first") == Calibration()
