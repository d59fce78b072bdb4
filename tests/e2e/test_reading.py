"""One reader for a whole session, as the web app has it."""

import urllib.error
import urllib.request

import pytest

from bakeoff.readers import open_reader
from bakeoff_core.queries import protocol
from tests.e2e.cluster import echo_spec, eventually


def test_a_session_reads_through_one_proxy_that_passes_on_nothing_else(namespace, echo):
    with open_reader(namespace.name, lasting=True) as reader:
        with pytest.raises(protocol.NoRuns):
            reader.ask(protocol.Show())
        namespace.experiment("fine", echo_spec(echo))
        namespace.experiment("stuck", echo_spec(echo, runner={"envFrom": [{"secretRef": {"name": "absent"}}]}))
        namespace.wait("fine")

        def obstacles():
            return {
                each.name: each.obstacle and each.obstacle.reason for each in reader.ask(protocol.ListExperiments())
            }

        eventually(lambda: obstacles() == {"fine": None, "stuck": "SecretMissing"})
        assert "absent" in reader.ask(protocol.Show("stuck")).obstacle.message
        assert reader.ask(protocol.Browse("fine", words="W2")).total == 1
        [found] = reader.ask(protocol.MatchSlots("fine", [protocol.Browse()], list(range(100_000))))
        assert found.slots == [0, 1, 2, 3]
        assert len(namespace.all("readtickets")) == 1

        proxy, port = reader._proxy
        with pytest.raises(urllib.error.HTTPError, match="403"):
            urllib.request.urlopen(f"http://127.0.0.1:{port}/api/v1/namespaces/{namespace.name}/configmaps")
        proxy.kill()
        assert reader.ask(protocol.ReadHistory("fine")).runs[0].trials[0].mean == 1
        namespace.kubectl("delete", "readtickets", "--all")
        assert reader.ask(protocol.Browse("fine")).total == 4
