import psycopg
import pytest

from bakeoff_operator.evidence import Evidence


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    return str(tmp_path) if request.param == "sqlite" else request.getfixturevalue("new_postgres")()


def test_a_second_operator_waits_for_the_first(location):
    first, second = Evidence(location), Evidence(location)
    assert (first.has_other_leader(), second.has_other_leader()) == (False, True)
    neighbour = Evidence(location, "another-release")
    assert not neighbour.has_other_leader()
    neighbour.release()
    assert not first.has_other_leader()
    assert second.has_other_leader()
    first.release()
    assert not second.has_other_leader()
    second.release()


def test_a_claim_that_postgres_dropped_is_made_again(new_postgres):
    location = new_postgres()
    first = Evidence(location)
    coordinator = first.coordinator()
    with psycopg.connect(location) as admin:
        others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        admin.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")
    assert not first.has_other_leader()
    assert first.coordinator() is coordinator
    assert Evidence(location).has_other_leader()
    first.release()
