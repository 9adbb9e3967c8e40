import csv
import json
import subprocess
import sys
from xml.etree import ElementTree

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner

from grassroots.cli.graph import graph
from grassroots.core.errors import GrassrootsError
from grassroots.reports.graphs import tables
from support.graphs import chain_pairs, chain_rows, learn, model_of, names
from support.shell import grassroots


def save(path, rows, header):
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows.tolist()])
    return path


def read_pairs(out):
    with (out / "edges.csv").open(encoding="utf-8") as file:
        header, *lines = csv.reader(file)
    assert header == ["source", "target", "partial_correlation"]
    return {(source, target) for source, target, _ in lines}


def invoke(*arguments):
    return CliRunner().invoke(graph, [*map(str, arguments)], catch_exceptions=False)


def test_the_command_writes_every_file_and_names_stay_text(tmp_path):
    header = ["=1+1", r"$\nope{$", "<b>温度</b>", "stuck"]
    rows = np.column_stack([chain_rows(400, 3), np.ones(400)])
    result = grassroots("graph", save(tmp_path / "rows.csv", rows, header), "--out", tmp_path)
    assert result.stderr == "Note: constant or empty, so without edges: stuck\n"
    assert read_pairs(tmp_path) == {("'=1+1", header[1]), (header[1], header[2])}
    network = nx.read_graphml(tmp_path / "graph.graphml")
    assert dict(network.degree) == dict(zip(header, [1, 2, 1, 0], strict=True))
    assert set(header) < set(ElementTree.parse(tmp_path / "graph.svg").getroot().itertext())
    assert (tmp_path / "graph.png").read_bytes().startswith(b"\x89PNG")
    assert json.loads((tmp_path / "graph.json").read_text())["converged"] is True


@pytest.mark.parametrize(("tails", "shape"), [("k", 2), ("generalised", 0.5), ("tyler", None)])
def test_the_law_is_chosen_and_reported(tmp_path, tails, shape):
    np.save(rows := tmp_path / "rows.npy", chain_rows(200, 3))
    options = ["--tails", tails, *(["--tail-shape", shape] if shape else []), "--penalty", 0.05]
    assert f"tails {tails}" in invoke(rows, *options, "--out", tmp_path).stdout
    summary = json.loads((tmp_path / "graph.json").read_text())
    assert (summary["tails"], summary["tail_shape"], summary["df"]) == (tails, shape, None)


def test_a_complex_file_is_refused(tmp_path):
    np.save(rows := tmp_path / "rows.npy", 1j * chain_rows(20, 3))
    with pytest.raises(GrassrootsError, match="complex"):
        invoke(rows, "--out", tmp_path)


def test_the_rate_is_stated_and_the_edges_are_the_pairs_that_meet_it(tmp_path):
    rows = save(tmp_path / "rows.csv", chain_rows(60, 12), names(12))
    (config := tmp_path / "graph.toml").write_text("fdr = 0.001\n")
    counts = []
    for rate, options in [(0.001, ["--config", config]), (0.2, []), (0.6, ["--fdr", 0.6])]:
        assert f"false-discovery rate {rate}:" in invoke(rows, *options, "--out", tmp_path).stdout
        assert json.loads((tmp_path / "graph.json").read_text())["fdr"] == rate
        ranked = pd.read_csv(tmp_path / "pairs.csv")
        assert len(ranked) == 66
        assert ranked.partial_correlation.abs().is_monotonic_decreasing
        met = ranked[(ranked.q_value <= rate) & (ranked.partial_correlation != 0)]
        assert read_pairs(tmp_path) == set(zip(met.source, met.target, strict=True))
        counts.append(len(met))
    assert counts[0] < counts[1] < counts[2]


def test_a_threshold_lists_the_fit_untested_and_says_so(tmp_path):
    rows = save(tmp_path / "rows.csv", chain_rows(60, 12), names(12))
    assert "no false-discovery rate" in invoke(rows, "--threshold", 0, "--out", tmp_path).stdout
    assert json.loads((tmp_path / "graph.json").read_text())["fdr"] is None
    ranked = pd.read_csv(tmp_path / "pairs.csv")
    assert ranked.q_value.isna().all()
    assert len(read_pairs(tmp_path)) == np.count_nonzero(ranked.partial_correlation)


def test_the_precision_is_in_the_columns_units_and_names_stay_text(tmp_path):
    header, rows = ["=1+1", 'a,"b"', "@c"], chain_rows(300, 3) * [1e-3, 1, 1e4]
    path = save(tmp_path / "rows.csv", rows, header)
    invoke(path, "--penalty", 0, "--df", "inf", "--out", tmp_path)
    written, safe = pd.read_csv(tmp_path / "precision.csv", index_col=0), ["'=1+1", 'a,"b"', "'@c"]
    assert list(written.columns) == list(written.index) == safe
    np.testing.assert_allclose(written, np.linalg.inv(np.cov(rows.T, bias=True)), rtol=1e-8)
    ranked = pd.read_csv(tmp_path / "pairs.csv")
    assert {*ranked.source, *ranked.target} == set(safe)


@pytest.mark.parametrize("limit", [5, 150])
def test_a_long_ranking_loses_only_pairs_that_the_fit_sets_to_zero(monkeypatch, limit):
    monkeypatch.setattr(tables, "PAIRS_MAX", limit)
    monkeypatch.setattr(tables, "_BLOCK_LINES", 7)
    learned = learn(chain_rows(200, 20))
    linked = np.count_nonzero(np.triu(learned.precision, 1))
    assert tables.pairs_csv(learned).count(b"\n") - 1 == max(limit, linked) < 190


def test_pairs_never_seen_together_are_counted_and_not_listed(tmp_path):
    model = model_of(chain_rows(3000, 4))
    model.extras["gaps.unknown"] = np.eye(4, dtype=bool)[::-1]
    model.save(path := tmp_path / "model.npz")
    result = invoke(path, "--exclude", "v0", "--out", tmp_path)
    assert "never seen together in a row, so without an edge: 1 pair of" in result.stderr
    assert json.loads((tmp_path / "graph.json").read_text())["unknown_pairs"] == 1
    assert read_pairs(tmp_path) == {("v1", "v3"), ("v2", "v3")}
    assert len(pd.read_csv(tmp_path / "pairs.csv")) == 2


def test_the_command_needs_no_scikit_learn(tmp_path):
    program = (
        "import sys; sys.modules['sklearn'] = None; from grassroots.cli.main import main; main()"
    )
    rows = save(tmp_path / "rows.csv", chain_rows(400, 3), names(3))
    subprocess.run([sys.executable, "-c", program, "graph", rows, "--out", tmp_path], check=True)
    assert read_pairs(tmp_path) == chain_pairs(3)


def test_files_are_pooled_by_column_name(tmp_path):
    rows = chain_rows(400, 4)
    first = save(tmp_path / "a.csv", rows[:200], names(4))
    second = save(tmp_path / "b.csv", rows[200:, [2, 0, 3, 1]], ["v2", "v0", "v3", "v1"])
    (config := tmp_path / "graph.toml").write_text("df = inf\nedges = 3\n")
    result = invoke(first, second, "--config", config, "--out", tmp_path)
    assert "GGM" in result.stdout
    assert "400 rows" in result.stdout
    assert read_pairs(tmp_path) == chain_pairs(4)


def test_a_model_file_gives_the_graph_of_the_chosen_columns(tmp_path):
    model_of(chain_rows(3000, 4)).save(model := tmp_path / "model.npz")
    invoke(model, "--exclude", "v1", "--out", tmp_path)
    assert read_pairs(tmp_path) == {("v0", "v2"), ("v2", "v3")}


def test_rows_in_an_npz_are_not_taken_for_a_model(tmp_path):
    np.savez(tmp_path / "rows.npz", X=chain_rows(300, 2))
    invoke(tmp_path / "rows.npz", "--penalty", "5", "--out", tmp_path)
    assert read_pairs(tmp_path) == set()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nodes.csv", "--out", "."], "would replace nodes.csv"),
        (["nodes.csv", "--out", "model.npz"], "as a folder"),
        (["nodes.csv", "model.npz", "--out", "out"], "give it alone"),
        (["nodes.csv", "other.csv", "--out", "out"], "other.csv cannot be pooled"),
        (["model.npz", "--columns", "flow", "--out", "out"], "no column flow"),
        (["absent.csv", "--out", "out"], "absent.csv"),
    ],
)
def test_mistakes_name_the_cause(tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    rows = chain_rows(20, 2)
    save(tmp_path / "nodes.csv", rows, names(2))
    save(tmp_path / "other.csv", rows, ["a", "b"])
    model_of(rows).save("model.npz")
    with pytest.raises(GrassrootsError, match=message):
        invoke(*arguments)


def test_one_agent_knows_the_graph_of_all_the_stations(data, tmp_path):
    stations = sorted((data / "beijing").glob("*.csv"))[:4]
    columns = ["--columns", "PM2.5,PM10,SO2,NO2,CO,O3,TEMP,PRES,DEWP,RAIN,WSPM"]
    grassroots("simulate", *stations, *columns, "-p", 3, "--scale", "--out", tmp_path)
    invoke(tmp_path / "agents" / "Dongsi.npz", "--out", agent := tmp_path / "agent")
    penalty = json.loads((agent / "graph.json").read_text())["penalty"]
    invoke(*stations, *columns, "--df", "inf", "--penalty", penalty, "--out", tmp_path)
    from_model, from_rows = (
        pd.read_csv(out / "edges.csv", index_col=[0, 1]).iloc[:, 0] for out in (agent, tmp_path)
    )
    assert from_model.sub(from_rows, fill_value=0).abs().max() < 0.02
