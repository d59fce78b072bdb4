import asyncio

from bakeoff_operator.kube.workqueue import WorkQueue


async def test_wakes_merge_and_a_key_is_in_one_pass_at_a_time():
    queue, log, done = WorkQueue(), [], asyncio.Event()

    async def reconcile(key):
        log.append("start")
        if len(log) == 1:
            queue.wake(key, 999)
            queue.wake(key)
            queue.wake(key)
        await asyncio.sleep(0)
        log.append("end")
        if len(log) == 4:
            raise RuntimeError("A failed pass is tried again.")
        if len(log) == 6:
            done.set()

    queue.wake("a")
    queue.wake("a")
    serving = asyncio.create_task(queue.serve(reconcile, 4))
    await done.wait()
    serving.cancel()
    assert (log, queue.errors, queue.depth) == (["start", "end"] * 3, 1, 0)


async def test_an_urgent_wake_goes_first_and_is_still_one_pass():
    queue, log, done = WorkQueue(), [], asyncio.Event()

    async def reconcile(key):
        log.append(key)
        if key == "last":
            done.set()

    for key in ("echo", "edited", "last"):
        queue.wake(key)
    queue.wake("edited", urgent=True)
    serving = asyncio.create_task(queue.serve(reconcile, 1))
    await done.wait()
    serving.cancel()
    assert (log, queue.depth) == (["edited", "echo", "last"], 0)
