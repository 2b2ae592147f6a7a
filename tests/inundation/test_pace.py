from types import SimpleNamespace

import numba
import pytest

from floodbook.inundation import solver as pace


@pytest.mark.parametrize(("together", "faster"), [(0.5, 2), (10, 1)])
def test_the_faster_number_of_threads_takes_most_of_the_time(monkeypatch, together, faster):
    machine = SimpleNamespace(threads=2, spent={1: 0, 2: 0})
    monkeypatch.setattr(pace, "threads", lambda: 2)
    monkeypatch.setattr(pace, "time", SimpleNamespace(perf_counter=lambda: sum(machine.spent.values())))
    monkeypatch.setattr(numba, "get_num_threads", lambda: machine.threads)
    monkeypatch.setattr(numba, "set_num_threads", lambda count: setattr(machine, "threads", count))

    def kernel():
        machine.spent[machine.threads] += together if machine.threads == 2 else 1
        return (1,)

    chooser = pace.Pace(10**6)
    for _ in range(300):
        chooser.run(kernel)
    assert 0.9 < machine.spent[faster] / sum(machine.spent.values()) < 1
    assert machine.threads == 2
