import json

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from grassroots.core.errors import DataError
from grassroots.experiments.reproductions import graphs, recovery
from grassroots.learning.graphs.graph import partial_correlations
from support.graphs import chain_rows, learn, names


def test_the_area_agrees_with_scikit_learn_despite_ties():
    rows, linked = recovery.draw_problem("Erdős–Rényi", 0)
    precision = learn(rows, penalty=0.2).precision
    upper = np.triu_indices(len(linked), 1)
    expected = roc_auc_score(linked[upper], partial_correlations(precision)[upper])
    found = recovery.area(*recovery.roc_curve(precision, linked))
    assert found == pytest.approx(expected)


def test_all_eight_methods_are_compared(tmp_path, monkeypatch):
    family = "Barabási–Albert"
    monkeypatch.setattr(recovery, "FAMILIES", {family: recovery.FAMILIES[family]})
    monkeypatch.setattr(recovery, "VARIABLES", 10)
    monkeypatch.setattr(graphs, "_RECOVERY_RANK", 4)
    monkeypatch.setattr(graphs, "_JOBS", 1)
    header = ",".join(names(6))
    np.savetxt(tmp_path / "gnss.csv", chain_rows(60, 6), delimiter=",", header=header, comments="")
    out = tmp_path / "out"
    summary = graphs.reproduce_graphs(out, 1, tmp_path, 0)
    assert json.loads((out / "summary.json").read_text(encoding="utf-8")) == summary
    assert len(summary["auc"][family]) == len(summary["gnss"]) == 8
    assert min(summary["auc"][family].values()) > 0.8
    assert {"roc.png", "roc.csv", "gnss.png"} < {path.name for path in out.iterdir()}


def test_a_folder_without_the_data_is_refused_at_once(tmp_path):
    with pytest.raises(DataError, match=r"animals\.csv"):
        graphs.reproduce_graphs(tmp_path, 1, tmp_path, 0)
