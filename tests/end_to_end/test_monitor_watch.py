"""What the monitor makes of step times, on jobs that are made up and so can be long."""

import numpy as np
import pytest
from watched_jobs import steady, watch


def signs(folder, work, names=None):
    return [
        (sign["kind"], sign["rank"], sign["since"], sign["alerts"]) for sign in watch(folder, work, names)[0]
    ]


@pytest.mark.parametrize(("step_ms", "ranks"), [(1, 2), (10, 8), (50, 2), (200, 4), (3000, 16)])
def test_a_tenth_more_on_one_rank_is_told_once_in_time_and_so_is_its_end(tmp_path, step_ms, ranks):
    allowed = max(30, 5000 // step_ms)
    work = steady(12 * allowed, step_ms, ranks, noise=0.005)
    work[3 * allowed : 9 * allowed, 1] *= 1.1
    slowdown, recovery = watch(tmp_path, work)[0]
    assert (slowdown["kind"], slowdown["rank"], slowdown["since"], slowdown["alerts"]) == (
        "rank",
        1,
        3 * allowed,
        True,
    )
    assert slowdown["step"] < 3.7 * allowed
    assert slowdown["slowdown"] == pytest.approx(0.09, abs=0.015)
    assert (recovery["kind"], recovery["rank"]) == ("recovery", 1)
    assert 9 * allowed < recovery["step"] < 10 * allowed


@pytest.mark.parametrize(("step_ms", "noise"), [(10, 0.1), (50, 0.03), (400, 0.02), (2000, 0.01)])
def test_a_healthy_job_gives_no_sign(tmp_path, step_ms, noise):
    work = steady(3000, step_ms, noise=noise)
    work *= np.exp(0.1 * np.random.default_rng(1).standard_normal((3000, 1)))  # The batches differ in size.
    assert signs(tmp_path, work) == []


def test_a_rank_that_is_slow_from_the_start(tmp_path):
    work = steady(400, 50)
    work[:, 2] *= 1.3
    assert signs(tmp_path, work) == [("rank", 2, -1, True)]


def test_a_slowdown_of_all_ranks(tmp_path):
    work = steady(1200, 50)
    work[400:800] *= 1.2
    assert signs(tmp_path, work) == [("job", -1, 400, True), ("recovery", -1, 400, True)]


def test_a_slowdown_of_all_ranks_soon_after_a_ragged_start(tmp_path):
    work = steady(500, 30)
    work[[0, 30, 60, 100]] += 150
    work[150:] *= 1.33
    assert signs(tmp_path, work) == [("job", -1, 150, True)]


@pytest.mark.parametrize("first", range(100, 108))
def test_a_slight_excess_before_a_great_slowdown_does_not_move_the_first_step(tmp_path, first):
    work = steady(300, 30)
    work[40:, 1] *= 1.05
    work[first - 12 : first, 1] *= 1.04
    work[first:, 1] *= 2
    kind, rank, since, _ = signs(tmp_path, work)[0]
    assert (kind, rank, since) == ("rank", 1, first)


def test_an_earlier_pause_does_not_move_the_first_step(tmp_path):
    work = steady(1600, 6)
    work[199::200, 0] += 250
    work[700:] *= 1.3
    assert signs(tmp_path, work) == [("job", -1, 700, True)]


def test_a_routine_is_kept_though_some_of_its_stalls_are_too_short_to_count(tmp_path):
    work = steady(600, 30)
    work[25::25, 0] += 380
    work[[25, 100, 125, 225, 250], 0] += 60
    assert signs(tmp_path, work) == [("stall", 0, 25, False)]


def test_a_second_rank_is_news_but_a_first_that_gets_a_little_worse_is_not(tmp_path):
    work = steady(1600, 50)
    work[200:, 1] *= 1.2
    work[600:, 1] *= 1.15
    work[1100:, 3] *= 2.5
    assert signs(tmp_path, work) == [("rank", 1, 200, True), ("rank", 3, 1100, True)]


@pytest.mark.parametrize("eased", [900, 1300])
def test_a_rank_that_gets_much_worse_is_told_again_and_recovers_once(tmp_path, eased):
    work = steady(1700, 50)
    work[200:1300, 1] *= 1.1
    work[600:eased, 1] *= 2
    told = [sign for sign in watch(tmp_path, work)[0] if sign["alerts"]]
    assert [(sign["kind"], sign["rank"], sign["since"]) for sign in told] == [
        ("rank", 1, 200), ("rank", 1, 600), ("recovery", 1, 200)
    ]  # fmt: skip
    assert told[-1]["step"] > 1300


def test_a_rank_that_is_slow_again_is_told_again(tmp_path):
    work = steady(1200, 50)
    work[200:350, 1] *= 1.3
    work[600:800, 1] *= 1.3
    assert [(kind, since) for kind, _, since, _ in signs(tmp_path, work)] == [
        ("rank", 200), ("recovery", 200), ("rank", 600), ("recovery", 600)
    ]  # fmt: skip


def test_a_rank_that_is_held_up_every_few_short_steps_is_slow(tmp_path):
    work = steady(9000, 1, ranks=2)
    work[4000::6, 0] += 4
    assert signs(tmp_path, work) == [("rank", 0, 4000, True)]


def test_stalls_at_regular_steps_are_learnt_and_one_between_them_is_not(tmp_path):
    work = steady(2000, 50)
    work[199::200, 0] += 2000
    work[1310, 0] += 2000
    work[1500, 3] += 700
    assert signs(tmp_path, work) == [
        ("stall", 0, 199, False),
        ("stall", 0, 1310, True),
        ("stall", 3, 1500, True),
    ]


def test_stalls_by_the_clock_are_learnt_though_the_steps_get_quicker(tmp_path):
    work = steady(3000, 50) * np.linspace(1, 0.4, 3000)[:, None]
    due = time = 0
    for step, row in enumerate(work):
        if (time := time + row.max() + 1.5) >= due + 20_000:
            work[step] += 1000
            due = time
            time += 1000
    assert [(kind, alerts) for kind, _, _, alerts in signs(tmp_path, work)] == [("stall", False)]


def test_a_rank_that_stalls_again_and_again_is_told_of_once(tmp_path):
    work = steady(1000, 50)
    work[[130, 210, 470, 820], 2] += 900
    assert [alerts for *_, alerts in signs(tmp_path, work)] == [True, False, False, False]


def test_steps_with_a_chore_are_left_out_from_the_first(tmp_path):
    work = steady(900, 50)
    work[230, 1] += 3000
    work[400:480, 2] *= 3
    names = {230: "saveCheckpoint"} | dict.fromkeys(range(400, 480), "run_validation")
    assert signs(tmp_path, work, names) == []


def test_a_name_like_a_chores_in_every_step_hides_nothing(tmp_path):
    work = steady(500, 50)
    work[200:, 1] *= 1.3
    assert signs(tmp_path, work, dict.fromkeys(range(500), "evaluate_forces")) == [("rank", 1, 200, True)]


def test_slow_stretches_at_regular_steps_are_learnt_until_one_does_not_end(tmp_path):
    work = steady(5000, 50)
    for first in range(600, 4200, 600):
        work[first : first + 60] *= 2
    work[4200:] *= 2
    assert [(kind, since) for kind, _, since, _ in signs(tmp_path, work)] == [
        ("job", 600), ("recovery", 600), ("job", 1200), ("recovery", 1200), ("job", 4200)
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("clearings", "alerts"), [(1, [False, True]), (2, [False, False, True]), (9, [False, False, False])]
)
def test_a_rank_that_was_cleared_and_stays_slow_is_judged_twice_more(tmp_path, clearings, alerts):
    work = steady(4000, 50)
    work[200:, 2] *= 1.1
    signs, _ = watch(tmp_path, work, clearings=clearings)
    signs = [sign for sign in signs if sign["kind"] == "rank"]
    assert [(sign["rank"], sign["since"], sign["alerts"]) for sign in signs] == [
        (2, 200, alert) for alert in alerts
    ]
    assert 2000 <= 55 * (signs[1]["step"] - signs[0]["step"]) <= 5000  # ms: a whole new window, and soon
