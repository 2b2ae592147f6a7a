import threading
import warnings

import pytest

from floodbook.messages import FloodbookWarning, collected, note, suggest


def test_suggestions_ignore_case():
    assert suggest("c", ["C", "gamma"]) == "Did you mean 'C'?"
    assert suggest("ndvi2", ["NDVI", "slope"]) == "Did you mean 'NDVI'?"
    assert suggest("SLOP", ["NDVI", "slope"]) == "Did you mean 'slope'?"
    assert suggest("zzz", ["b", "a"]) == "Choose from: a, b."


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


def test_a_note_that_nobody_listens_to_is_a_warning():
    with pytest.warns(FloodbookWarning, match="Assumed"):
        note("Assumed.")
