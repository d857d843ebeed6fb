"""What the history page says became of each candidate, and where its links lead."""

import shutil
from pathlib import Path

import pytest
from browser import MARKUP, assert_fits_a_phone, assert_inert, browsing

import scripted
from burnish.core.config import CanarySettings
from burnish.core.store import FolderStore
from burnish.cycle.journal import RESULT, Journal
from burnish.cycle.records import CycleResult
from burnish.release.history import Entry, History
from burnish.reports.pages.history import events_of
from burnish.reports.pages.writing import STORED_HISTORY, redraw_history, write_history_page
from burnish.wiring.project import Project, current_user
from conftest import as_json


def row(tab, table):
    return " ".join(tab.locator(f"#{table} tbody").first.inner_text().split())


def test_a_cycles_row_follows_the_decisions_and_its_link_follows_the_folder(desk, tmp_path_factory, monkeypatch):
    desk.configure(promotion="approve")
    run = Path(desk.cycle()["page"]).relative_to(desk.folder)
    as_json("prompt", "approve", "--reason", f"Read it. {MARKUP}")
    approved = shutil.copy("reports/history.html", "reports/approved.html")
    as_json("prompt", "rollback", "--reason", "Too slow.")
    # The first folder stays, and its pages are not the ones to link to.
    moved = shutil.copytree(desk.folder, tmp_path_factory.mktemp("reports") / "run_1" / "new name #2")
    monkeypatch.chdir(moved)
    pages = [as_json("history", *options)["page"] for options in ([], ["--html", "../out/history.html"])]

    with browsing() as tab:
        tab.goto((desk.folder / approved).as_uri())
        assert tab.locator("#cycles .pill").all_inner_texts() == ["Approved"]
        at = Project.open(moved / "config.json").registry.history().entries[-2].at
        assert f"Approved by {current_user()}, {at:%Y-%m-%d %H:%M} UTC: Read it. {MARKUP}" in row(tab, "cycles")
        assert_inert(tab)
        assert_fits_a_phone(tab)
        for page in pages:
            tab.goto(Path(page).resolve().as_uri())
            assert tab.locator("#cycles .pill").all_inner_texts() == ["Rolled back"]
            assert "Too slow." in row(tab, "cycles") and "Awaits" not in tab.inner_text("main")
            for table in ("cycles", "versions"):
                tab.click(f"#{table} a")
                assert tab.url == (moved / run).as_uri()
                tab.go_back()


def test_a_published_version_links_to_its_page_here_and_in_the_store(desk):
    desk.configure(promotion="approve")
    desk.use_cases(scripted.cases(12))
    store = FolderStore(desk.folder / ".burnish")
    store.swap(STORED_HISTORY, None, b"")
    page = Path(desk.gate(scripted.GOOD, "--publish", code=0)["page"])
    assert f'href="{page.parent.name}/report.html"' in Path("reports/history.html").read_text()
    # This run only reports that version 2 waits. It is not that version's page.
    desk.cycle()
    as_json("prompt", "reject", "--reason", "Too blunt.")

    with browsing() as tab:
        tab.goto((desk.folder / "reports" / "history.html").as_uri())
        assert f"Rejected by {current_user()}" in row(tab, "versions") and "Too blunt." in row(tab, "versions")
        tab.click("#versions a")
        assert tab.url == page.as_uri()
        title = tab.inner_text("h1")
        shutil.rmtree("reports")
        tab.goto(Path(store.locate(STORED_HISTORY)).as_uri())
        tab.click("#versions a")
        assert tab.inner_text("h1") == title


def test_a_page_in_a_bucket_is_linked_by_its_address_even_if_the_bucket_was_renamed(desk):
    class Bucket(FolderStore):
        def locate(self, key):
            return f"gs://new/my agent/{key}"

    local = Project.open(desk.folder / "config.json")
    project = Project(local.config, desk.folder, store=Bucket(desk.folder / "bucket"), deployed=True)
    project.registry.start(scripted.GOOD)
    versions = {"version_before": 1, "version_after": 1}
    for name, page in (("c1", "gs://old/cycles/c1/report.html"), ("c2", "/laptop/reports/run_1/report.html")):
        result = CycleResult(cycle_id=name, outcome="evaluated", reasons=[], report_dir="", page=page, **versions)
        Journal(project.store, name).write(RESULT, result)
    redraw_history(project)
    for page in (project.store.read(STORED_HISTORY).decode(), write_history_page(project).read_text()):
        assert 'href="https://storage.cloud.google.com/new/my%20agent/cycles/c1/report.html"' in page
        assert page.count("<a ") == 1


@pytest.mark.parametrize(
    ("actions", "words"),
    [
        ("release", ["Released"]),
        ("hold approve", ["Held for approval", "Approved"]),
        ("hold reject", ["Held for approval", "Rejected"]),
        ("hold void", ["Held for approval", "Voided"]),
        ("canary release", ["Put in a canary", "Promoted from its canary"]),
        ("canary withdraw", ["Put in a canary", "Rolled back from its canary"]),
        ("canary hold approve", ["Put in a canary", "Held for approval", "Approved"]),
        ("release pause resume undo rollback", ["Released", "Rolled back", "Restored"]),
    ],
)
def test_the_words_for_what_became_of_a_version(actions, words):
    def entry(action):
        fields = {"action": "rollback", "version": 1, "undone": [2]} if action == "undo" else {"action": action}
        canary = CanarySettings() if action == "canary" else None
        return Entry(**{"version": 2, "author": "ana", "reason": "", "canary": canary} | fields)

    history = History(entries=[Entry(action="start", version=1, author="", reason=""), *map(entry, actions.split())])
    assert [event.words for event in events_of(2, history)] == words
