"""From the network's settings to each agent's neighbours, their weights and their delays."""

from collections.abc import Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import networkx as nx
import numpy as np

from grassroots.coordinator.tables import read_table
from grassroots.coordinator.topology import Topology, metropolis, natural, union
from grassroots.core.errors import SettingsError
from grassroots.core.settings.commands import Network
from grassroots.learning.learner import Learner
from grassroots.protocol.messages import EVEN_SHARE, Turn

_OWN = (
    "topology",
    "seed",
    "switch_every",
    "weights",
    "participation",
    "latency",
    "positions",
    "speed",
)


class Wire(NamedTuple):
    """One end of a link, as a `Peer` has it."""

    weight: float = 0.0
    turns: tuple[Turn, ...] = ()


class Wiring:
    def __init__(self, settings: Network) -> None:
        self._settings = settings
        redraws = settings.switch_every is not None
        self._topology = Topology(
            settings.topology, settings.seed, settings.weights, redraws=redraws
        )
        self._table = None
        if settings.latency:
            self._table = read_table(Path(settings.latency), "latency", square=True)
        elif settings.positions:
            self._table = read_table(Path(settings.positions), "positions", square=False)

    def under(self, settings: Network) -> "Wiring":
        """Files are read again only if these settings name others."""
        is_same = all(getattr(settings, name) == getattr(self._settings, name) for name in _OWN)
        return self if is_same else Wiring(settings)

    def check(self, names: Collection[str], *, whole: bool = False) -> None:
        """Raise `SettingsError` unless these agents fit. With `whole`, no others will come."""
        self._topology.check(names, whole=whole)
        if self._table:
            self._table.rows_of(sorted(names, key=natural), whole=whole)

    def check_learner(self, learner: Learner) -> None:
        """Raise `SettingsError` if the learner would be wrong on this network."""
        topology, method = self._topology, learner.settings.method
        learner.check_compression()
        if learner.tracks and (topology.changes or not topology.is_symmetric):
            raise SettingsError(
                f"{method} needs every link to count alike at its two ends, in every round: "
                "it cannot take arrows, weights that are not symmetric, or a topology that changes"
            )
        lasting = (fault.lie for fault in self._settings.faults if fault.duration is None)
        if (
            learner.tracks
            and (self._settings.liars or any(lasting))
            and not learner.settings.rounds
        ):
            raise SettingsError(f"{method} never comes to rest beside a liar: give --rounds")
        is_uneven = topology.changes or topology.has_arrows or self._settings.participation < 1
        if learner.refinement and is_uneven:
            n = len(learner.feature_names)
            raise SettingsError(
                f"with {n} columns, {method} refines its model up and down a tree of links that "
                f"are always there, both ways: give --rank {n}, which needs no tree"
            )

    def wire(
        self, names: Collection[str], present: Collection[str], hidden: Collection[str]
    ) -> tuple[nx.Graph, dict[str, dict[str, Wire]]]:
        """Every link that is ever used, and each agent's ends of them."""
        graphs = self._topology.graphs(names, present, hidden)
        if len(graphs) == 1 and not graphs[0].is_directed():
            weights = metropolis(graphs[0])
            return graphs[0], {a: {b: Wire(w) for b, w in weights[a].items()} for a in weights}
        links, turns = union(graphs), [_turns(graph) for graph in graphs]
        return links, {a: {b: _wire(a, b, turns) for b in links[a]} for a in links}

    def delays(
        self, names: Collection[str], peers: Mapping[str, Collection[str]]
    ) -> dict[str, tuple[dict[str, Any], ...]]:
        """For each agent, the faults that give its links their latency."""
        if self._table is None:
            return dict.fromkeys(peers, ())
        values, rows = self._table.values, self._table.rows_of(sorted(names, key=natural))

        def fault(a: str, b: str) -> dict[str, Any]:
            if self._settings.latency:
                delay_s = values[rows[a], rows[b]]
            else:
                delay_s = np.linalg.norm(values[rows[a]] - values[rows[b]]) / self._settings.speed
            return {"agents": (a,), "peers": (b,), "one_way": True, "delay": float(delay_s)}

        return {a: tuple(f for b in peers[a] if (f := fault(a, b))["delay"]) for a in peers}


def _turns(graph: nx.Graph) -> dict[tuple[str, str], Turn]:
    """What the first agent of each pair does about the second, while this graph is in force."""
    if not graph.is_directed():
        weights = metropolis(graph)
        return {(a, b): Turn(w, EVEN_SHARE) for a in weights for b, w in weights[a].items()}
    arrows = nx.get_edge_attributes(graph, "weight")
    pairs = [pair for a, b in arrows for pair in ((a, b), (b, a))]
    return {(a, b): Turn(arrows.get((b, a), 0.0), arrows.get((a, b), 0.0)) for a, b in pairs}


def _wire(a: str, b: str, turns: Sequence[Mapping[tuple[str, str], Turn]]) -> Wire:
    own = tuple(one.get((a, b), Turn(0.0, 0.0)) for one in turns)
    return Wire(sum(turn.weight for turn in own) / len(own), own)
