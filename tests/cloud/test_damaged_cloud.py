"""The functions, a bucket and the Vertex AI prompt, when a record is damaged."""

import json

import pytest
from flask import Request
from test_unattended import cloud  # noqa: F401

from burnish.cloud.gcs import GcsStore
from burnish.cloud.unattended.claims import claimed
from burnish.cloud.unattended.entry import Dispatcher
from burnish.core.errors import DamagedRecord
from burnish.core.progress import log
from burnish.core.store import FolderStore
from cloud.test_vertex_prompts import vertex  # noqa: F401
from conftest import as_json, error_of
from scripted import FLAWED, GOOD

# ruff: noqa: F811
HISTORY = "prompts/history.json"


def test_a_tick_with_no_history_raises_the_alert_and_starts_nothing(cloud, desk, monkeypatch, capsys):
    as_json("pause")
    cloud.log(48)
    (desk.folder / ".burnish" / HISTORY).unlink()
    monkeypatch.setattr(log, "handlers", [])
    assert Dispatcher(cloud.config).serve("control", Request.from_values("/watch-volume")).status_code == 400
    alert = json.loads(capsys.readouterr().out)
    assert (alert["event"], HISTORY in alert["message"]) == ("cycle_failed", True)

    as_json("prompt", "reset")
    assert cloud.tick().startswith("Paused")


def test_a_cycle_under_way_releases_nothing_once_the_history_is_gone(cloud, desk):
    cloud.log(48)
    cloud.tick()
    (desk.folder / ".burnish" / HISTORY).unlink()
    with pytest.raises(DamagedRecord, match=HISTORY):
        cloud.run_started()
    assert FolderStore(desk.folder / ".burnish").names("prompts") == ["versions"]


def test_a_damaged_lease_or_claim_stops_no_cycle_and_is_kept(cloud, desk):
    store, keys = (
        FolderStore(desk.folder / ".burnish"),
        ("schedule/lease.json", "schedule/awaited_measure.json", "claim"),
    )
    for key in keys:
        store.swap(key, None, b'{"cycle_')
    with claimed(store, "claim", 60):
        cloud.log(48)
    assert cloud.tick().startswith("Started")
    assert cloud.run_started().outcome == "promoted"
    assert [store.read(key) for key in store.keys("") if ".kept-" in key] == [b'{"cycle_'] * len(keys)


def test_a_buckets_history_is_missed_and_rebuilt(desk, bucket):
    desk.configure(store=bucket)
    as_json("prompt", "set", desk.write("new.txt", GOOD))
    GcsStore(bucket).delete(HISTORY)
    assert f"{HISTORY} is missing" in error_of("status")
    as_json("prompt", "rollback", "--version", 2)
    assert as_json("status")["paused"]


@pytest.mark.parametrize("key", [HISTORY, "prompts/versions/000002.json", "prompts/vertex.json"])
def test_vertex_follows_a_way_out(desk, vertex, key):
    as_json("prompt", "sync")
    as_json("prompt", "set", desk.write("new.txt", GOOD))
    desk.write(f".burnish/{key}", "{")
    as_json("prompt", "rollback", "--version", 1)

    assert vertex.prompt.version_texts == [FLAWED, GOOD, FLAWED]
    assert "replaceable" not in (desk.folder / ".burnish/prompts/vertex.json").read_text()
