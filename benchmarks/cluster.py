"""The cluster path: a search beside empty Jobs, and one operator at scale.

usage: python -m benchmarks.cluster [search | results | trials | experiments]...

It needs a cluster from `make cluster`, and a KUBECONFIG. `results` reads processes' memory, so it must run on the node.
"""

import json
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil

from tests.e2e.cluster import Namespace, config_map, echo_spec, eventually, manifest, restricted_pod
from tests.e2e.conftest import STUB


def until(namespace, kind, name, condition):
    namespace.kubectl("wait", f"{kind}/{name}", f"--for=condition={condition}", "--timeout=1800s")


def time_to_ready(namespace, name, spec):
    began = time.perf_counter()
    namespace.kubectl("create", "-f-", given=manifest("Experiment", name, spec=spec))
    until(namespace, "experiment", name, "Ready")
    return time.perf_counter() - began


def searching(url, trials, cases):
    """The stub echoes, so the prompts score 1 or 0, and the temperature changes nothing."""
    space = {
        "chat.prompt": {"values": ["{{ word }}", "Say {{ word }}", "{{ word }}?!"]},
        "chat.temperature": {"min": 0, "max": 1},
    }
    variants = [{"name": "tuned", "chat": {"prompt": "Say {{ word }}", "temperature": 0}}]
    return echo_spec(url, cases, variants=variants, search={"trials": trials, "parallel": 4, "space": space})


def search(namespace, url):
    def empty_job(name):
        template = {"spec": restricted_pod(name, ["python", "-c", "pass"])["spec"]}
        namespace.kubectl("create", "-f-", given=manifest("Job", name, "batch/v1", spec={"template": template}))
        until(namespace, "job", name, "Complete")

    for turn in range(3):
        began = time.perf_counter()
        with ThreadPoolExecutor(4) as lanes:
            list(lanes.map(empty_job, (f"empty-{turn}-{number}" for number in range(24))))
        jobs = time.perf_counter() - began
        ours = time_to_ready(namespace, f"search-{turn}", searching(url, trials=24, cases=100))
        made = namespace.results(f"search-{turn}")["search"]["trials"]
        print(f"{made} Trials: {ours:.1f} s. 24 empty Jobs: {jobs:.1f} s. Ratio {ours / jobs:.2f}.", flush=True)


def processes(module):
    return [each for each in psutil.process_iter(["cmdline"]) if module in (each.info["cmdline"] or ())]


def results(namespace, url):
    """Ten variants of 1,000 cases, repeated once and a hundred times."""
    variants = [{"name": f"v{number}", "chat": {"prompt": f"{number} {{{{ word }}}}"}} for number in range(10)]
    rows = "".join(f"w{number},w{number}\n" for number in range(1000))
    namespace.apply(config_map("rows", {"rows.csv": "word,answer\n" + rows}))
    for repeats in (1, 100):
        spec = echo_spec(url, variants=variants, repeats=repeats, limits={"concurrency": 320})
        spec |= {"files": [{"configMap": "rows"}], "dataset": {"path": "rows.csv", "expected": "answer"}}
        [operator] = processes("bakeoff_operator")
        before, cpu, memory = sum(operator.cpu_times()[:2]), {}, {"operator": [], "runner": []}
        with ThreadPoolExecutor(1) as thread:
            waiting = thread.submit(time_to_ready, namespace, f"many-{repeats}", spec)
            while not waiting.done():
                sample(operator, cpu, memory)
                time.sleep(0.2 if repeats == 1 else 1)
        count = namespace.results(f"many-{repeats}")["spent"]["evaluated"]
        spent = sum(operator.cpu_times()[:2]) - before
        runners = memory["runner"]
        each = [seconds / count * 1e3 for seconds in (spent, sum(cpu.values()))]
        most = [max(memory["operator"]), max(runners[: len(runners) // 2]), max(runners)]
        print(f"{count:,} results in {waiting.result():.0f} s.")
        print("  CPU a result: operator {:.3f} ms, runners {:.3f} ms.".format(*each))
        print("  Most MiB: operator {:.0f}, a runner {:.0f} by halfway and {:.0f} in all.".format(*most), flush=True)


def sample(operator, cpu, memory):
    memory["operator"].append(operator.memory_info().rss / 2**20)
    for runner in processes("bakeoff_runners"):
        try:
            cpu[runner.pid] = sum(runner.cpu_times()[:2])
            memory["runner"].append(runner.memory_info().rss / 2**20)
        except psutil.NoSuchProcess:
            continue


def trials(namespace, url):
    seconds = time_to_ready(namespace, "wide", searching(url, trials=1000, cases=30))
    status, files = namespace.get("experiment", "wide")["status"], namespace.get("configmap", "wide-results")["data"]
    made, size = namespace.results("wide")["search"]["trials"], sum(len(text.encode()) for text in files.values())
    print(f"{made:,} Trials in {seconds:.0f} s. Bytes: status {len(json.dumps(status)):,}, ConfigMap {size:,}.")


def experiments(namespace, url):
    waiting = echo_spec(url, runner={"pod": {"nodeSelector": {"no": "node"}}})
    specs = [echo_spec(url) if number % 20 == 0 else waiting for number in range(200)]
    namespace.apply(*(manifest("Experiment", f"crowd-{number}", spec=spec) for number, spec in enumerate(specs)))
    eventually(lambda: len(namespace.kubectl("get", "pods", "-oname").split()) >= 190, seconds=300)
    delays = []
    for number in range(10):
        began = time.perf_counter()
        namespace.kubectl("create", "-f-", given=manifest("Experiment", f"new{number}", spec=waiting))
        while f"/new{number}-" not in namespace.kubectl("get", "jobs", "-oname"):
            pass
        delays.append(time.perf_counter() - began)
        time.sleep(3)
    print("Among 200 Experiments, a new one had its Job in these seconds:", *(f"{delay:.1f}" for delay in delays))


if __name__ == "__main__":
    chosen = {each.__name__: each for each in (search, results, trials, experiments)}
    if not set(sys.argv[1:]) <= chosen.keys():
        sys.exit(__doc__)
    for name in sys.argv[1:] or chosen:
        with Namespace() as namespace:
            chosen[name](namespace, namespace.serve("echo", STUB, "0.0.0.0", "8080") + "/v1")
