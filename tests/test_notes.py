import threading
import warnings

import pytest

from floodbook.messages import collected, note


def test_the_latest_listener_of_a_thread_hears_each_note():
    with collected() as outer, collected(any_thread=False) as inner:
        thread = threading.Thread(target=note, args=["There."])
        thread.start()
        thread.join()
        for _ in range(2):
            note("Here.")
    assert (outer, inner) == (["There."], ["Here.", "Here."])


def test_other_warnings_pass_through():
    with pytest.warns(RuntimeWarning), collected() as notes:
        warnings.warn("Not a note.", RuntimeWarning, stacklevel=1)
    assert notes == []
