"""The checks that every kind of source passes."""

import gzip
import json
import lzma
import os
import subprocess
import sys
import threading
import time
from contextlib import closing

import numpy as np
import pandas as pd
import pytest
import zmq

from grassroots.core.errors import DataError
from grassroots.core.settings.reading import Reading
from grassroots.experiments.sharing import split
from grassroots.streams import limits
from grassroots.streams.block import Position
from grassroots.streams.formats import chunks
from grassroots.streams.opening import blocks, open_source, read_table
from support.broker import free_port, wait_until

ROWS = np.random.default_rng(0).normal(size=(400, 3))
ROWS[[7, 150, 151, 399], [1, 0, 0, 2]] = np.nan
NAMES = ("x0", "x1", "x2")


@pytest.fixture(autouse=True)
def small_blocks(monkeypatch):
    monkeypatch.setattr(chunks, "CHUNK_BYTES", 1500)
    monkeypatch.setattr(limits, "BLOCK_CELLS", 100)


def frame(rows):
    return pd.DataFrame(rows, columns=NAMES)


def csv(rows, **options):
    return frame(rows).to_csv(index=False, **options)


def json_lines(rows):
    return [json.dumps(record) for record in frame(rows).to_dict("records")]


def noted(rows):
    return frame(rows).assign(note=[f'a "b"\n{i},2\n' for i in range(len(rows))]).to_csv()


FILES = {
    "plain.csv": lambda path, rows: path.write_text(csv(rows)),
    "bare.csv": lambda path, rows: path.write_text(csv(rows, header=False).rstrip()),
    "german.csv": lambda path, rows: path.write_text(
        csv(rows, sep=";", decimal=","), newline="\r\n"
    ),
    "mac.tsv": lambda path, rows: path.write_text(csv(rows, sep="\t"), newline="\r"),
    "padded.csv": lambda path, rows: path.write_text(csv(rows).replace("\n", ",,\n")),
    "noted.csv": lambda path, rows: path.write_text(noted(rows)),
    "wide.txt": lambda path, rows: path.write_text(csv(rows), encoding="utf-16"),
    "blank.dat": np.savetxt,
    "rows.csv.gz": lambda path, rows: path.write_bytes(gzip.compress(csv(rows).encode())),
    "rows.csv.xz": lambda path, rows: path.write_bytes(lzma.compress(csv(rows).encode())),
    "rows.jsonl": lambda path, rows: path.write_text("\n".join(json_lines(rows))),
    "rows.npy": np.save,
    "fortran.npy": lambda path, rows: np.save(path, np.asfortranarray(rows).astype(">f8")),
    "records.npy": lambda path, rows: np.save(path, np.rec.fromarrays(rows.T, names=NAMES)),
    "rows.npz": lambda path, rows: np.savez_compressed(path, y=rows[:, 0], X=rows),
    "fortran.npz": lambda path, rows: np.savez_compressed(path, np.asfortranarray(rows)),
    "rows.parquet": lambda path, rows: frame(rows).to_parquet(path, row_group_size=90),
}


@pytest.fixture(params=FILES)
def file(request, tmp_path):
    path = tmp_path / request.param
    FILES[path.name](path, ROWS)
    return path


def options(spec):
    return {"encoding": "utf-16"} if str(spec).endswith("wide.txt") else {}


def rest(spec, position=None, part=None, reading=None):
    with closing(open_source(spec, reading or Reading(**options(spec)), part)) as source:
        source.start(position and Position(*json.loads(json.dumps(position))))
        found = list(iter(source.read, None))
    return source, found, np.concatenate([ROWS[:0], *(block.rows for block in found)])


def refilled():
    buffer = np.empty(3)
    for buffer[:] in ROWS:
        yield buffer


OBJECTS = {
    "array": lambda: ROWS,
    "masked": lambda: np.ma.array(np.nan_to_num(ROWS), mask=np.isnan(ROWS)),
    "frame": lambda: frame(ROWS),
    "unnamed frame": lambda: pd.DataFrame(ROWS),
    "nullable frame": lambda: frame(ROWS).convert_dtypes(),
    "list": ROWS.tolist,
    "tuples": lambda: map(tuple, ROWS),
    "dicts": lambda: iter(frame(ROWS).to_dict("records")),
    "one buffer": refilled,
    "matrices": lambda: iter(np.array_split(ROWS, 7)),
    "frames": lambda: (frame(rows) for rows in np.array_split(ROWS, 7)),
    "mixed": lambda: iter([ROWS[:5], ROWS[5].tolist(), ROWS[6:9].tolist(), ROWS[9:]]),
}


@pytest.fixture(params=[*FILES, *OBJECTS, "pipe", "growing", "zeromq", "mqtt"])
def running(request, tmp_path, listen):
    """Opens a feed of each kind, and gives it `ROWS`."""
    kind, path = request.param, tmp_path / request.param

    def run(**chosen):
        if kind in OBJECTS:
            return listen(OBJECTS[kind](), **chosen)
        if kind == "zeromq":
            address = f"tcp://127.0.0.1:{free_port()}"
            feed = listen(f"{address}?socket=pull", **chosen)
            with zmq.Context() as context, context.socket(zmq.PUSH) as socket:
                socket.connect(address)
                for line in csv(ROWS).splitlines():
                    socket.send_string(line)
            return feed
        if kind == "mqtt":
            broker = request.getfixturevalue("broker")
            feed = listen(broker.url("rows"), **chosen)
            broker.wait_for_subscriber("rows")
            broker.publish("rows", *json_lines(ROWS))
            return feed
        if kind == "pipe":
            os.mkfifo(path)
        feed = None if kind != "pipe" else listen(path, **chosen)
        FILES.get(kind, FILES["plain.csv"])(path, ROWS)
        return feed or listen(path, follow=kind == "growing", **options(path), **chosen)

    return run


def test_gives_every_row_exactly(running):
    feed = running()
    np.testing.assert_array_equal(feed.rows(len(ROWS)), ROWS)
    assert (feed.columns, feed.skipped, feed.dropped) == (NAMES, 0, 0)
    assert all(block.rows.dtype == np.float64 and len(block.rows) for block in feed.blocks)
    feed.close()
    feed.close()
    wait_until(lambda: feed.ended)
    assert feed.error is None


def test_gives_the_columns_asked_for_in_their_order(running):
    feed = running(columns="X2, x1,x0", exclude="x1")
    np.testing.assert_array_equal(feed.rows(len(ROWS)), ROWS[:, [2, 0]])
    assert feed.columns == ("x2", "x0")


def test_resumes_at_any_row(file):
    _, found, _ = rest(file)
    assert len(found) > 5
    before = np.cumsum([0] + [len(block.rows) for block in found])
    for index in (0, 3, len(found) - 1):
        for taken in (0, 1, len(found[index].rows)):
            source, again, rows = rest(file, found[index].position(taken))
            np.testing.assert_array_equal(rows, ROWS[before[index] + taken :])
            assert "replaced" not in " ".join(source.notes)
            if again:
                np.testing.assert_array_equal(rest(file, again[0].position(1))[2], rows[1:])


@pytest.mark.parametrize("other", [ROWS[::-1], ROWS[:20]], ids=["replaced", "truncated"])
def test_notices_another_file(file, other):
    position = rest(file)[1][4].position(2)
    FILES[file.name](file, other)
    source, _, rows = rest(file, position)
    np.testing.assert_array_equal(rows, other)
    assert "replaced" in " ".join(source.notes)


def test_splits_into_contiguous_parts_that_resume(file, tmp_path):
    reading = Reading(**options(file))
    parts = json.loads(json.dumps(split(file, 7, reading, tmp_path / "scratch")))
    results = [rest(spec, None, part, reading) for spec, part in parts]
    assert {source.columns for source, _, _ in results} == {NAMES}
    assert {len(rows) for _, _, rows in results} == {57, 58}
    np.testing.assert_array_equal(np.concatenate([rows for _, _, rows in results]), ROWS)
    (spec, part), (_, found, rows) = parts[3], results[3]
    np.testing.assert_array_equal(rest(spec, found[0].position(2), part, reading)[2], rows[2:])
    with pytest.raises(DataError, match="400 rows, which is too few for 401 agents"):
        split(file, 401, reading, tmp_path)


def test_names_a_value_past_the_limit(file):
    rows = ROWS.copy()
    rows[300, 1] = -1e101
    FILES[file.name](file, rows)
    with pytest.raises(DataError, match=r"(line|row) \d+: .* in column 'x1' is beyond the limit"):
        rest(file)


@pytest.mark.parametrize("name", FILES)
def test_names_a_file_that_is_absent_empty_or_damaged(name, tmp_path):
    path = tmp_path / name
    with pytest.raises(DataError, match=f"{name}: No such file"):
        read_table(path, Reading())
    FILES[name](path, ROWS)
    cut = [path.read_bytes()[:-40]] if path.suffix in (".gz", ".xz", ".npy", ".npz") else []
    for content in (b"", bytes(range(256)) * 4, *cut):
        path.write_bytes(content)
        with pytest.raises(DataError, match=name):
            read_table(path, Reading())


def test_leaves_an_array_untouched():
    rows = np.array([[1.0, -200], [3, 4]])
    assert np.isnan(read_table(rows, Reading(missing="-200")).rows[0, 1])
    assert rows[0, 1] == -200


def test_a_loop_that_stops_early_closes_the_file(file):
    with blocks(file, Reading(**options(file))) as stream:
        assert next(iter(stream)).rows.shape[1] == len(stream.columns)
    assert stream.source.read() is None


@pytest.mark.parametrize("kind", ["tcp", "mqtt", "http", "growing", "iterator"])
def test_a_silent_source_lets_go_when_closed(kind, listen, tmp_path):
    never = threading.Event()
    specs = {"growing": tmp_path / "later.csv", "iterator": iter(never.wait, True)}
    address = f"{kind}://127.0.0.1:{free_port()}/" + "rows" * (kind == "mqtt")
    feed = listen(specs.get(kind, address), follow=True)
    time.sleep(0.05)
    assert (feed.columns, feed.take(), feed.ended) == (None, None, False)
    feed.close()
    wait_until(lambda: feed.ended)
    assert feed.error is None
    never.set()


def test_text_and_numpy_files_import_nothing_heavy(tmp_path):
    paths = [tmp_path / name for name in ("plain.csv", "rows.npz")]
    for path in paths:
        FILES[path.name](path, ROWS)
    script = """if True:
        import sys
        from grassroots.streams import feed, opening, sinks
        for path in sys.argv[1:]:
            opening.read_table(path, opening.Reading())
        print(*{"pandas", "pyarrow", "scipy", "paho", "prometheus_client"} & sys.modules.keys())
    """
    assert subprocess.check_output([sys.executable, "-c", script, *paths]).strip() == b""
