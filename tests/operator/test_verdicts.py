from unittest.mock import Mock

from bakeoff_core.evidence import Calibration
from bakeoff_core.store import calibrations
from bakeoff_operator.judges import Judges, Known, Standing
from bakeoff_operator.kube import JUDGE, Key


async def test_a_judges_verdicts_outlive_an_edit_but_not_a_rerun_or_a_namespace(store):
    context = Mock(**{"evidence.store.return_value": store})
    judges, judge, first = Judges(context), Key(JUDGE, "team", "j"), Standing(None, None, "first")
    judges.known[judge] = Known(first)
    await judges.save(judge, "first", Calibration(verdicts={"asked": ["yes", "why"]}))
    await judges.save(judge, "older", Calibration(verdicts={"asked": ["no", "stale"]}))
    assert judges.verdicts(judge, Standing(None, None, "edited")) == {"asked": ["yes", "why"]}
    assert judges.verdicts(judge, Standing(None, None, "again", rerun="now")) == {}
    assert judges.verdicts(Key(JUDGE, "other", "j"), first) == {}
    with store.read() as db:
        assert calibrations.get(db, "team", "j", "first") == Calibration()
