"""A job gives way to other work, and takes its threads back."""

import subprocess
import sys
from types import SimpleNamespace

import pytest
import torch
from conftest import BRIEF
from lightning.pytorch import Callback
from threadpoolctl import ThreadpoolController, threadpool_limits

import faultsmith
from faultsmith import threads


class Machine:
    """Four cores, on which others use `busy` while the clock is moved on."""

    def __init__(self):
        self.clock, self.others, self.busy = 0.0, 0.0, 0

    def sleep(self, seconds):
        self.clock, self.others = self.clock + seconds, self.others + seconds * self.busy

    def work(self, seconds):
        for _ in range(seconds):
            self.sleep(1)
            threads.review_threads()
        return {torch.get_num_threads(), *(each.num_threads for each in self.libraries)}


@pytest.fixture
def machine(monkeypatch):
    machine = Machine()
    monkeypatch.delenv("OMP_NUM_THREADS")
    monkeypatch.setattr(threads, "time", SimpleNamespace(monotonic=lambda: machine.clock, sleep=machine.sleep))
    monkeypatch.setattr(threads, "_others_seconds", lambda: machine.others)
    monkeypatch.setattr(threads, "_cores", lambda: {0, 1, 2, 3})
    monkeypatch.setattr(threads, "_METER", threads._Meter())
    torch.set_num_threads(3)
    with threadpool_limits(3):
        # Some builds of BLAS have no threads.
        machine.libraries = [each for each in ThreadpoolController().lib_controllers if each.num_threads == 3]
        yield machine
    torch.set_num_threads(1)


def test_threads_follow_the_free_cores_and_are_restored(machine):
    with threads.sharing_cores():
        seen = []
        for machine.busy, seconds in ((0.3, 2), (1, 2), (2, 1), (4, 1), (0, 2), (0, 5), (3, 1)):
            seen.append(machine.work(seconds))
    assert seen == [{3}, {3}, {2}, {1}, {1}, {3}, {1}]
    assert machine.work(1) == {3}


def test_work_that_is_over_costs_no_thread(machine):
    machine.busy = 4
    machine.sleep(60)
    machine.busy = 0
    with threads.sharing_cores():
        assert machine.work(0) == {3}


def test_a_number_that_was_asked_for_stands(machine, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "3")
    machine.busy = 4
    with threads.sharing_cores():
        assert machine.work(3) == {3}


class Crowd(Callback):
    machine, seen = None, ()

    def on_train_batch_start(self, *_):
        Crowd.seen += (torch.get_num_threads(),)
        Crowd.machine.sleep(1)


def test_a_training_gives_way_between_steps(machine, tmp_path):
    torch.set_num_threads(2)
    machine.busy, Crowd.machine = 4, machine
    overrides = [*BRIEF, "model.steps=3", f"+callbacks.crowd._target_={__name__}.Crowd"]
    faultsmith.train("absorber_rnn", tmp_path, overrides=overrides)
    assert (Crowd.seen, torch.get_num_threads()) == ((2, 1, 1), 2)


def test_another_process_counts_as_other_work():
    before = threads._others_seconds()
    subprocess.run([sys.executable, "-c", "import time\nwhile time.process_time() < 0.3: pass"], check=True)
    assert threads._others_seconds() - before > 0.2
