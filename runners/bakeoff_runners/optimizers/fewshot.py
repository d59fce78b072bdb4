"""fewShot: draws sets of worked examples, and keeps the better half of them on more and more cases."""

import itertools
import math
import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

from bakeoff_core.records.evidence import Case
from bakeoff_core.records.wire import Conclude
from bakeoff_runners.optimizers.api import MOST_COMPARED, Candidate, SearchApi, SearchOver
from bakeoff_runners.templates import as_text
from bakeoff_runners.text.values import is_blank

_SIZES = (4, 8, 2)
_FIRST_ROUND = 16


def rounds(sets: int, cases: int) -> Iterator[tuple[int, int]]:
    """How many sets meet how many cases, in each round. The last third of the cases supplies the examples."""
    most, size = min(cases * 2 // 3, MOST_COMPARED), _FIRST_ROUND
    while size < most and sets > 2:
        yield sets, size
        sets, size = math.ceil(sets / 2), size * 2
    yield sets, min(size, most)


async def search(api: SearchApi) -> Conclude:
    expected = api.spec.dataset.expected or ""
    pool = [case for case in api.cases[len(api.cases) * 2 // 3 :] if not is_blank(case.columns.get(expected))]
    if not pool or len(api.cases) < 2:
        raise SearchOver("Too few of the search's cases have an answer to serve as worked examples.")
    rng, wanted = random.Random(api.spec.seed), api.search.trials - 1
    drawn = (_draw(pool, expected, size, rng) for size in itertools.islice(itertools.cycle(_SIZES), 4 * wanted))
    remaining = [Candidate({}, ids) for ids in list(dict.fromkeys(drawn))[:wanted]]
    tried, parent = len(remaining), api.trials[api.start.key]
    for sets, cases in rounds(tried, len(api.cases)):
        means: dict[str, float] = {}
        for candidate in remaining[:sets]:
            reason = f"{len(candidate.examples)} worked examples, drawn evenly over the expected answers."
            try:
                mean = (await api.evaluate(candidate, range(cases), parent, reason)).mean
            except SearchOver:  # Trials from before an edit have taken its place.
                continue
            if mean is not None:
                means[candidate.key] = mean
        remaining = sorted((each for each in remaining if each.key in means), key=lambda each: -means[each.key])
    choice = api.trials[remaining[0].key] if remaining else None
    return Conclude(choice, f"It compared {tried:,} sets of worked examples.")


def _draw(pool: Sequence[Case], expected: str, size: int, rng: random.Random) -> tuple[str, ...]:
    """Each answer gets a turn before any gets two, since models copy the commonest answer that they are shown."""
    by_answer = defaultdict(list)
    for case in rng.sample(pool, len(pool)):
        by_answer[as_text(case.columns[expected])].append(case.id)
    turns = itertools.chain.from_iterable(itertools.zip_longest(*by_answer.values()))
    chosen = [id_ for id_ in turns if id_ is not None][:size]
    rng.shuffle(chosen)
    return tuple(chosen)
