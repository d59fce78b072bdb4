import sqlite3
import time
from contextlib import closing

import psycopg
import pytest

from bakeoff_core.digests import digest
from bakeoff_core.store import StoreError, namespaces
from bakeoff_operator.evidence import Evidence
from tests.client.test_upgrade import RELEASED, copy_to_postgres


@pytest.fixture(params=["sqlite", "postgres"])
def location(request, tmp_path):
    return str(tmp_path) if request.param == "sqlite" else request.getfixturevalue("new_postgres")()


def test_a_second_operator_waits_for_the_first(location):
    first, second = Evidence(location), Evidence(location)
    assert (first.holds_store(), second.holds_store()) == (True, False)
    neighbour = Evidence(location, "another-release")
    assert neighbour.holds_store()
    neighbour.release()
    assert first.holds_store()
    assert second.holds_store() is False
    first.release()
    assert second.holds_store()
    second.release()


def test_a_claim_that_postgres_dropped_is_made_again(new_postgres):
    location = new_postgres()
    first = Evidence(location)
    coordinator = first.coordinator()
    with psycopg.connect(location) as admin:
        others = "pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
        admin.execute(f"SELECT pg_terminate_backend(pid, 5000) FROM {others}")
    assert first.holds_store()
    assert first.coordinator() is coordinator
    assert Evidence(location).holds_store() is False
    first.release()


def take_over(standby):
    while not standby.take_store():
        time.sleep(0.05)


def test_a_leader_frozen_in_a_write_is_replaced_and_the_write_is_lost(new_postgres):
    location = new_postgres()
    frozen, standby = Evidence(location, lapse=0.5), Evidence(location)

    def write_slowly():
        with frozen.store().write() as db:
            namespaces.assign(db, "team", "stale", 0, [])
            take_over(standby)

    with pytest.raises(StoreError):
        write_slowly()
    with pytest.raises(StoreError) as refusal, frozen.store().write():
        pass
    assert (refusal.value.reason, frozen.holds_store()) == ("ClaimLost", False)
    with standby.store().read() as db:
        assert namespaces.owner(db, "team") is None
    standby.release()
    assert frozen.holds_store() is False
    frozen.release()


def test_a_standby_that_lost_the_claim_before_it_led_can_still_lead(new_postgres):
    location = new_postgres()
    slow, other = Evidence(location, lapse=0.2), Evidence(location)
    slow.coordinator()
    take_over(other)
    assert slow.take_store() is False
    other.release()
    assert slow.take_store()
    slow.release()


def test_a_standby_leaves_the_format_alone_until_it_leads(new_postgres):
    location = new_postgres()
    with closing(sqlite3.connect(":memory:")) as old:
        old.executescript((RELEASED / "store.sql").read_text())
        old.row_factory = sqlite3.Row
        copy_to_postgres(old, location)
    standby = Evidence(location)
    with psycopg.connect(location, autocommit=True) as released:
        released.execute("SELECT pg_advisory_lock(%s)", [int(digest("", "the operator")[:15], 16)])
        assert standby.holds_store() is False
        assert released.execute("SELECT * FROM alembic_version").fetchone() == ("0001",)
    take_over(standby)
    assert standby.coordinator().latest("", "released").record.number == 2
    standby.release()
