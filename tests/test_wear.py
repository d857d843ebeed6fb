import asyncio
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from burnish.cases.case import Case
from burnish.core.store import FolderStore
from burnish.gate import holdout_budget as wear_module
from burnish.gate.cases import GateCases
from burnish.gate.holdout_budget import ALLOWANCE, HoldoutBudget
from burnish.wiring.project import Project
from burnish.wiring.stage_parts import gate_of, teacher_of
from conftest import burnish
from scripted import FLAWED, GOOD, cases

EQUAL = f"{FLAWED}Be kind."
SECOND, THIRD = pytest.approx(0.1 / 6), pytest.approx(0.1 / 12)


def held_out(numbers, wording="Where is room {}?", **fields):
    return [Case(question=wording.format(number), role="holdout", **fields) for number in numbers]


@pytest.fixture
def wear(tmp_path):
    return HoldoutBudget(FolderStore(tmp_path / "store"))


class MemoryStore(dict):
    read = dict.get
    locate = str

    def names(self, folder):
        return []

    def swap(self, key, expected, data):
        self[key] = data
        return True


@given(st.lists(st.sets(st.integers(0, 7), min_size=4, max_size=4), max_size=25))
def test_the_levels_sum_to_less_than_the_allowance_for_each_turnover_of_the_set(tests):
    wear = HoldoutBudget(MemoryStore())
    levels = [wear.spend(str(n), held_out(numbers)).level for n, numbers in enumerate(tests)]
    assert sum(levels) <= ALLOWANCE * len(set().union(*tests)) / 4
    assert all(level <= 0.05 for level in levels)


def test_new_cases_bring_relief_in_proportion(wear):
    for number in range(20):
        last = wear.spend(str(number), held_out(range(30)))
    assert last.level == pytest.approx(0.1 / (20 * 21))
    one_more = wear.spend("one more", held_out(range(31)))
    assert one_more.level == pytest.approx(last.next_level(1))
    assert one_more.level < 0.002
    assert 0.025 < wear.spend("as many again", held_out(range(62))).level < 0.026
    assert wear.spend("all new", held_out(range(100, 130))).level == 0.05


def test_a_near_duplicate_is_as_worn_as_its_original(wear):
    wear.spend("first", held_out(range(9)))
    again = held_out(range(9), "Hi! Please, room {}: WHERE is it", category="new", history=[{"user": "Good day"}])
    assert wear.spend("second", again).level == SECOND


def test_a_use_that_loses_a_race_counts_after_the_winner(wear, monkeypatch):
    swap = FolderStore.swap

    def after_a_rival(store, *arguments):
        monkeypatch.setattr(FolderStore, "swap", swap)
        wear.spend("rival", held_out(range(9)))
        return swap(store, *arguments)

    monkeypatch.setattr(FolderStore, "swap", after_a_rival)
    assert wear.spend("ours", held_out(range(9))).level == SECOND


def test_no_user_has_enough_cases_to_win_alone():
    others = [case for n in range(10) for case in held_out([n], user=f"user {n}")]
    flood = held_out(range(100, 500), user="flood")
    chosen = GateCases.of([*others, *flood])
    assert (chosen.held_out, chosen.over_user_cap) == ([*others, *flood[-4:]], 396)


@pytest.mark.parametrize("users", [[None], ["service"], ["a", "b", "c"]])
def test_a_log_under_a_few_shared_ids_is_left_whole(users):
    golden = [case for n in range(60) for case in held_out([n], user=users[n % len(users)])]
    assert GateCases.of(golden).held_out == golden


def test_a_gain_that_fresh_cases_would_prove_needs_more_on_worn_ones(desk):
    desk.use_cases(cases(7))
    assert desk.gate(EQUAL, code=1)["level"] == 0.05
    record = desk.gate(GOOD, code=1)

    assert (record["outcome"], record["p_value"], record["level"]) == ("insufficient", 1 / 32, SECOND)
    assert "7 of the 7 cases have tested an earlier candidate" in record["reasons"][1]
    desk.use_cases(cases(7 + record["more_cases_needed"]))
    assert desk.gate(GOOD, code=0)["level"] > 0.1 / 6


def test_the_same_decision_again_is_neither_a_use_nor_a_draw(desk, world, monkeypatch):
    desk.use_cases(cases(8))
    first, calls = desk.gate(EQUAL, code=1), len(world.requests)
    places = {"report_dir": "", "page": ""}
    assert desk.gate(EQUAL, code=1) | places == first | places
    assert len(world.requests) == calls

    desk.write("tools.py", "# The agent has changed.")
    assert desk.gate(EQUAL, code=1)["level"] == SECOND
    monkeypatch.setattr(wear_module, "RESULT_STANDS_FOR", timedelta(0))
    assert desk.gate(EQUAL, code=1)["level"] == THIRD


def test_a_crash_loses_no_use_and_its_retry_adds_none(desk, world):
    desk.use_cases(cases(8))
    world.down_when = "Be kind"
    assert burnish("gate", desk.write("candidate.txt", EQUAL)).exit_code == 3
    world.down_when = None
    assert desk.gate(f"{FLAWED}Be warm.", code=1)["level"] == SECOND
    assert desk.gate(EQUAL, code=1)["level"] == 0.05


def test_two_deliveries_of_one_gate_share_a_use_and_a_result(desk):
    desk.use_cases(cases(8))
    project = Project.open(desk.folder / "config.json")

    async def deliver_twice():
        evaluator = project.evaluator(await project.ready(FLAWED))
        gate = gate_of(project, evaluator, teacher_of(project, evaluator, FLAWED))
        chosen = GateCases.of(project.golden.cases())
        return await asyncio.gather(gate.decide(FLAWED, EQUAL, chosen), gate.decide(FLAWED, EQUAL, chosen))

    one, other = asyncio.run(deliver_twice())
    assert one.to_bytes() == other.to_bytes()
    assert desk.gate(f"{FLAWED}Be warm.", code=1)["level"] == SECOND


def test_removing_cases_and_adding_them_again_resets_nothing(desk):
    desk.use_cases(cases(8))
    desk.gate(EQUAL, code=1)
    assert burnish("golden", "reset").exit_code == 0
    desk.use_cases([case | {"id": f"new-{n}"} for n, case in enumerate(cases(8))])
    assert desk.gate(EQUAL, code=1)["level"] == SECOND


def test_only_a_test_of_gain_wears_the_cases(desk):
    desk.use_cases([*cases(8), {"question": "How long is a vpn login?", "contains": ["12 hours"]}])
    unclaimed = desk.gate(GOOD, "--no-worse", code=0)
    assert (unclaimed["p_value"], unclaimed["level"]) == (None, None)
    assert desk.gate(f"{GOOD}Botch vpn.", code=1)["level"] is None
    assert desk.gate(GOOD, code=0)["level"] == 0.05
