import asyncio

from bakeoff_core.records.wire import MOST_RECALLED
from bakeoff_runners.worker.call_cache import RunCallCache


class EvenKeys(list):
    async def send(self, request):
        self.append(list(request.keys))
        await asyncio.sleep(0)
        return {key: int(key) for key in request.keys if int(key) % 2 == 0}


async def test_entries_that_are_wanted_together_are_asked_for_together():
    call_cache, count = RunCallCache(link := EvenKeys(), asyncio.Event()), MOST_RECALLED + 5
    call_cache.keep("1", "unposted")
    found = await asyncio.gather(*(call_cache.recall(str(number)) for number in range(count)))
    assert found == [0, "unposted", *(None if number % 2 else number for number in range(2, count))]
    assert list(map(len, link)) == [MOST_RECALLED, 4]
    call_cache.posted(dict(call_cache.unposted))
    assert await call_cache.recall("1") is None


async def test_a_case_that_is_stopped_leaves_the_others_their_answer():
    call_cache = RunCallCache(EvenKeys(), asyncio.Event())
    stopped, other = (asyncio.create_task(call_cache.recall(key)) for key in "24")
    await asyncio.sleep(0)
    stopped.cancel()
    assert await other == 4
