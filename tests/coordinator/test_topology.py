import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from grassroots.coordinator.topology import Topology, load_graph, metropolis, union
from grassroots.core.errors import SettingsError

SHAPES = ["auto", "ring", "grid", "star", "complete", "regular", "small-world", "geometric"]


def names(count):
    return [f"pump{index}" for index in range(count)]


def links(spec, present, everyone=None, hidden=(), seed=0):
    return union(Topology(str(spec), seed).graphs(everyone or present, present, hidden))


def edges(graph):
    return set(map(frozenset, graph.edges))


def mixing_matrix(graph):
    weights = metropolis(graph)
    matrix = np.array([[weights[a].get(b, 0) for b in graph] for a in graph], dtype=float)
    return matrix + np.diag(1 - matrix.sum(axis=1))


@pytest.mark.parametrize("shape", SHAPES)
@given(count=st.integers(1, 40), seed=st.integers(0, 99))
def test_every_shape_is_connected_with_doubly_stochastic_weights(shape, count, seed):
    graph = links(shape, names(count), seed=seed)
    assert set(graph) == set(names(count))
    assert nx.is_connected(graph)
    matrix = mixing_matrix(graph)
    np.testing.assert_allclose(matrix, matrix.T)
    assert matrix.min() >= 0
    assert matrix.diagonal().min() > 0


@pytest.mark.parametrize("count", [20, 200])
def test_the_default_has_low_degree_and_a_large_gap(count):
    graph = links("auto", names(count))
    assert max(degree for _, degree in graph.degree) <= 4
    assert 1 - np.linalg.eigvalsh(mixing_matrix(graph))[-2] > 0.09


@given(count=st.integers(8, 60), leaver=st.integers(0, 7))
def test_a_repair_changes_few_links(count, leaver):
    rest = [name for name in names(count) if name != f"pump{leaver}"]
    after = links("auto", rest)
    assert nx.is_connected(after)
    assert len(edges(links("auto", names(count))) ^ edges(after)) <= 6


def test_agents_that_only_dial_out_are_linked_to_those_that_listen():
    hidden = set(names(20)[3:])
    graph = links("auto", names(20), hidden=hidden)
    assert nx.is_connected(graph)
    assert not any(edge <= hidden for edge in edges(graph))


def test_a_fixed_topology_is_kept_even_if_it_splits():
    assert not edges(links("star", names(5)[1:], everyone=names(5)))


@pytest.mark.parametrize(
    "text",
    [
        "0 1\n1 2\n",
        "1 2\n2 10\n",
        "# a path\n\npump0\tpump1\r\npump1\tpump2\r\n",
        "\ufeffSource;Target;Weight\npump0;pump1;0,5\npump1;pump2;1\n;;\n",
        'source, target\n"pump0", "pump1"\npump2, pump1\n',
        "pump0 pump1 {'weight': 2, 'a': 1}\npump1 pump2 {'weight': 1}\n",
        ",weight,target,source\n0,,pump0,pump1\n# the rest\n1,,pump1,pump2\n",
        "pump0 pump1 # north, by the gate\npump1\tpump2\n",
        "Source,Target,Partial Correlation\nPump1,PUMP0,0.5\nPump1,Pump2,0.4\nPump2,Aux,0.3\n",
    ],
)
def test_edge_lists_as_people_save_them(text, tmp_path):
    (tmp_path / "edges").write_text(text)
    assert edges(links(tmp_path / "edges", names(3))) == edges(nx.path_graph(names(3)))


def test_a_learned_edge_list_keeps_odd_names(tmp_path):
    lines = ["source,target,partial_correlation", "#id,a;b,0.5", "a;b,'-5V,0.4", '\'-5V,"c,d",0.3']
    (tmp_path / "edges.csv").write_text("\n".join(lines))
    chain = nx.path_graph(["#id", "a;b", "-5V", "c,d"])
    assert edges(load_graph(tmp_path / "edges.csv")) == edges(chain)


def test_a_learned_graph_is_joined_up_and_any_other_is_not(tmp_path):
    graph = nx.Graph([("pump0", "pump1"), ("pump2", "pump3")])
    nx.write_graphml(graph, tmp_path / "plain.graphml")
    nx.set_edge_attributes(graph, 0.5, "partial_correlation")
    nx.write_graphml(graph, tmp_path / "learned.graphml")
    assert edges(links(tmp_path / "plain.graphml", names(4))) == edges(graph)
    joined = links(tmp_path / "learned.graphml", names(5))
    assert nx.is_connected(joined)
    assert edges(joined) > edges(graph)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a b\nc\n", "line 2"),
        ("", "0 agents"),
        ("a b 2\nb c\n", "from b to c is missing"),
        ("source,target,weight\na,b,-1\n", "from a to b is -1"),
        ("a b 0.1\nb a 0.2\n", "linked twice"),
        ("a -> b\nb -> a\n", "takes neither"),
        ("My own fine topology\na b\n", "line 1"),
        ("source,target,weight\na,b,1\nTotal,,1\n", "line 3"),
        ("0 1 0\n1 0 1\n0 1 0\n", "adjacency matrix"),
        ("source,target,partial_correlation\n", "graph.graphml"),
    ],
)
def test_a_wrong_file_names_its_cause(text, cause, tmp_path):
    (tmp_path / "edges").write_text(text)
    with pytest.raises(SettingsError, match=cause):
        load_graph(tmp_path / "edges")


def test_agents_that_do_not_fit_are_named(tmp_path):
    (tmp_path / "edges").write_text("pump0 pump1\n")
    with pytest.raises(SettingsError, match="no agent pump2"):
        Topology(str(tmp_path / "edges"), 0).check(names(3))
    with pytest.raises(SettingsError, match="at most 256 neighbours"):
        Topology("star", 0).check(names(300))


@pytest.mark.parametrize("prefix", ["", "pump"])
def test_files_that_take_turns_may_leave_out_the_agents_that_sit_out(prefix, tmp_path):
    for k in range(3):
        (tmp_path / str(k)).write_text(f"{prefix}{k} {prefix}{k + 1}\n")
    topology = Topology(",".join(str(tmp_path / str(k)) for k in range(3)), 0)
    topology.check(names(4), whole=True)
    turns = [list(graph.edges) for graph in topology.graphs(names(4), names(4), ())]
    assert turns == [[(f"pump{k}", f"pump{k + 1}")] for k in range(3)]
