import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grassroots.core.errors import StorageError
from grassroots.core.journal import Journal


def states(count, rows=2000):
    """A window of rows that moves on by a few each time."""
    stream = np.random.default_rng(0).normal(size=(rows + 10 * count, 20))
    return [{"rows": stream[10 * k : 10 * k + rows], "k": np.array(k)} for k in range(count)]


def written(folder, saved):
    journal = Journal(folder / "state.npz", 2)
    return [journal.write(state) for state in saved]


def read(folder):
    return Journal(folder / "state.npz", 2).read()[0]


def test_a_save_costs_about_what_changed_and_the_journal_is_bounded(tmp_path):
    saved = states(450)
    sizes = written(tmp_path, saved)
    assert np.median(sizes) < 1.3 * 10 * 20 * 8
    assert sum(path.stat().st_size for path in tmp_path.iterdir()) < 6 * sizes[0]
    assert all(path.stat().st_mode & 0o077 == 0 for path in tmp_path.iterdir())
    np.testing.assert_equal(read(tmp_path), saved[-1])


@given(cut=st.floats(0, 1), tail=st.sampled_from([b"", bytes(4096), b"\xff" * 50]))
def test_a_torn_journal_gives_a_state_that_was_saved(tmp_path_factory, cut, tail):
    folder, saved = tmp_path_factory.mktemp("torn"), states(5, rows=100)
    ends = np.cumsum(written(folder, saved)[1:])
    path, kept = folder / "state.journal", int(cut * ends[-1])
    path.write_bytes(path.read_bytes()[:kept] + tail)
    np.testing.assert_equal(read(folder), saved[np.searchsorted(ends, kept, side="right")])


def test_an_archive_that_is_restored_alone_ignores_the_journal_beside_it(tmp_path):
    saved = states(4)
    written(tmp_path, saved[:1])
    backup = (tmp_path / "state.npz").read_bytes()
    written(tmp_path, saved[1:])
    (tmp_path / "state.npz").write_bytes(backup)
    np.testing.assert_equal(read(tmp_path), saved[0])


def test_the_last_save_leaves_one_file_and_a_later_version_is_refused(tmp_path):
    journal, saved = Journal(tmp_path / "state.npz", 3), states(3)
    for state in saved:
        journal.write(state, whole=state is saved[-1])
    assert [path.name for path in tmp_path.iterdir()] == ["state.npz"]
    with pytest.raises(StorageError, match="upgrade Grassroots"):
        read(tmp_path)
