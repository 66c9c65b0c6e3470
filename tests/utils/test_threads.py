"""Threads and forks change no result, and never hang."""

import os
import subprocess
import sys
import threading
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import all_predictions, quick, shifted, short_runs, target_for, threads
from numpy.testing import assert_array_equal

from sksgld import SGLDRegressor
from sksgld._kernels.steps import advance
from sksgld._utils import threads as _threads
from sksgld._utils.forks import cached_property
from sksgld._utils.threads import Team
from sksgld._utils.warn import warn

pytestmark = short_runs


def in_a_new_thread(function):
    results = []
    thread = threading.Thread(target=lambda: results.append(function()))
    thread.start()
    thread.join()
    return results[0]


@pytest.mark.parametrize("sampler", ["sghmc", "sgld"])
@pytest.mark.parametrize(("n_chains", "batch_size", "most"), [(5, 100, 3), (2, 1100, 10)])
def test_every_thread_is_used_and_no_result_changes(
    kind, sampler, n_chains, batch_size, most, monkeypatch
):
    """The second case has more threads than chains, and on most machines than cores."""
    X = np.random.default_rng(shifted(0)).normal(size=(5000, 3))
    y, results = target_for(kind, X[:, 0] ** 2), []

    def once_all_have_come(*arguments):
        if threading.get_ident() not in members:
            members[threading.get_ident()] = torch.get_num_threads()
            everyone.wait(60)
        advance(*arguments)

    monkeypatch.setattr("sksgld._sampling.fused.posterior.advance", once_all_have_come)
    monkeypatch.setattr("sksgld._sampling.fused.posterior._LEAST_WORK", 1)
    for count in (1, most):
        members, everyone = {}, threading.Barrier(count)
        with threads(count):
            model = quick(kind, sampler=sampler, n_chains=n_chains, batch_size=batch_size, thin=25)
            model.fit(X[:2000], y[:2000])
            noisy = model.sample_y(X, 2) if kind is SGLDRegressor else X
            results.append(np.c_[all_predictions(model, X), noisy])
            assert torch.get_num_threads() == count
        assert list(members.values()) == [1] * count
    assert_array_equal(*results)
    assert not [thread for thread in threading.enumerate() if thread.name.startswith("sksgld")]


def test_threads_take_parts_of_one_chains_batch(monkeypatch):
    """A thread that has worked on a part leaves its rows in its own memory."""
    X, worked = np.random.default_rng(shifted(0)).normal(size=(5000, 3)), set()

    def watched(energy, *rest):
        energy.layers.values[0, 0] = np.nan
        advance(energy, *rest)
        if not np.isnan(energy.layers.values[0, 0]):
            worked.add((rest[-1].first_step, threading.get_ident()))

    monkeypatch.setattr("sksgld._sampling.fused.posterior.advance", watched)
    with threads(8):
        quick(hidden_layer_sizes=(64, 64), n_chains=1, batch_size=2000, thin=25).fit(X, X[:, 0])
    assert len(worked) > len({step for step, _ in worked})


@pytest.mark.parametrize(("failing", "error"), [(0, KeyboardInterrupt), (1, ValueError)])
def test_a_team_stops_and_is_idle_once_a_member_fails(failing, error):
    both, done = threading.Barrier(2), []

    def task(member, item):
        if item < 2:
            both.wait(60)
        if member == failing:
            raise error
        time.sleep(0.05)
        done.append(item)

    with threads(2), Team.gathered(2) as team, pytest.raises(error):
        team.each(task, range(1000), 2)
    assert 1 <= len(done) < 999


def test_a_helpers_warning_points_at_the_callers_line():
    both = threading.Barrier(2, timeout=60)

    def task(item):
        both.wait()
        warn(f"item {item}")

    with threads(2), pytest.warns(UserWarning, match="item") as caught:
        _threads.for_each(task, range(2), 2)
    assert [warning.filename for warning in caught] == [__file__] * 2


def test_a_fit_goes_on_where_no_thread_can_be_started(data, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    with threads(2):
        expected = quick().fit(*data).predict(data[0])
        monkeypatch.setattr(threading.Thread, "start", refuse)
        assert_array_equal(quick().fit(*data).predict(data[0]), expected)


@pytest.mark.skipif(sys.platform == "win32", reason="its OpenMP may have one limit for all threads")
def test_a_thread_that_first_uses_torch_during_a_fit_gets_all_its_threads(data, backend):
    def look(step, n_steps):
        if step == 50:
            seen.append((torch.get_num_threads(), in_a_new_thread(torch.get_num_threads)))
        return 1.0

    seen = []
    with threads(3):
        quick(backend=backend, schedule=look).fit(*data)
    assert seen == [(1, 3)]


def test_a_cached_property_makes_no_other_thread_wait():
    class Slow:
        @cached_property
        def value(self):
            return both.wait(60)

    both = threading.Barrier(2)
    thread = threading.Thread(target=lambda: Slow().value)
    thread.start()
    assert Slow().value in (0, 1)
    thread.join()


@pytest.mark.skipif(sys.platform != "linux", reason="forks are safe on Linux")
@pytest.mark.thorough
def test_forks_late_imports_and_a_thread_that_outlives_the_main_one():
    """They run on two threads, as this process may have only one."""
    names = [
        "optional_imports",
        "forks",
        "a_fork_while_the_kernels_load",
        "an_import_between_two_forks",
        "n_jobs_on_both_sides_of_a_fork",
        "outliving_thread",
    ]
    here = Path(__file__).parent
    settings = {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "2", "PYTHONPATH": str(here.parent)}
    command = [sys.executable, here / "programs.py", *names]
    run = subprocess.run(
        command, env=os.environ | settings, capture_output=True, text=True, timeout=600
    )
    assert run.stdout.split() == names, run.stderr
