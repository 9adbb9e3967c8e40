"""A network of conserving learners in memory: acknowledged push-sum without the protocol."""

import networkx as nx
import numpy as np

from grassroots.core.settings.learning import Learning
from grassroots.geometry.grassmann import Grassmann
from grassroots.learning.learner import Neighbour
from grassroots.learning.registry import make_learner


def new_learner(n, **settings):
    return make_learner(Learning.parse(settings), [f"x{i}" for i in range(n)])


def feed(learner, rows):
    """Give one learner all the rows, in the batches that it asks for."""
    while len(rows):
        count = learner.batch_rows()
        learner.adapt(rows[:count])
        rows = rows[count:]
    return learner


def pca(rows, p):
    """(n, p): the principal axes of all the rows."""
    return np.linalg.eigh(np.cov(rows.T))[1][:, : -p - 1 : -1]


def deviation_db(points, reference):
    """The mean square deviation of some (n, p) bases."""
    squares = Grassmann(*reference.shape).distance(reference, np.array(points)) ** 2
    return 10 * np.log10(squares.mean() + 1e-300)


class Network:
    """A link holds one parcel at a time, which is lost and resent with probability `loss`."""

    def __init__(self, agents, n, loss=0.0, graph_seed=0, **settings):
        self.graph = (
            nx.random_regular_graph(4, agents, graph_seed) if agents > 5 else nx.path_graph(agents)
        )
        self.learners = [new_learner(n, **settings) for _ in range(agents)]
        for slot, learner in enumerate(self.learners):
            learner.slot, learner.members = slot, agents
        self.loss, self.rng = loss, np.random.default_rng(graph_seed)
        self.parcels, self.sent, self.heard = {}, {}, {}
        self.rounds = self.bytes = 0

    def round(self, batches):
        """One round with these rows. Returns whether anything was sent."""
        for k, rows in enumerate(batches):
            if rows is not None:
                self._send(k, rows)
        busy = bool(self.parcels)
        for (k, to), parcel in list(self.parcels.items()):
            self.bytes += sum(array.nbytes for array in parcel.state.values())
            if batches[to] is not None and self.rng.random() >= self.loss:
                self.learners[to].check(parcel.state)
                self.learners[to].combine([self.parcels.pop((k, to))])
                self.heard[k, to] = parcel.state
        self.rounds += 1
        return busy

    def _send(self, k, rows):
        learner, degree = self.learners[k], self.graph.degree
        learner.adapt(rows)
        message = learner.message()
        free = [j for j in self.graph[k] if (k, j) not in self.parcels]
        if not len(rows) and all(self._settled(k, j, message) for j in free):
            return
        fractions = [1 / (1 + max(degree[k], degree[j])) for j in free]
        for j, fraction in zip(free, fractions, strict=True):
            self.parcels[k, j] = Neighbour(message, fraction)
            self.sent[k, j] = message
            self.heard.pop((j, k), None)
        learner.give(sum(fractions))

    def _settled(self, k, j, message):
        """Whether j knows all this, and has sent nothing different that is still unanswered."""
        agrees, sent, heard = self.learners[k].agrees, self.sent.get((k, j)), self.heard.get((j, k))
        return bool(sent) and agrees(message, sent) and (not heard or agrees(message, heard))

    def run(self, streams, starts=None, rounds_max=2000):
        """Learn one stream an agent, each from its starting round, until all fall silent."""
        streams, starts = list(streams), starts or [0] * len(streams)
        for now in range(rounds_max):
            batches = [None] * len(streams)
            for k, learner in enumerate(self.learners):
                if now >= starts[k]:
                    batches[k], streams[k] = np.split(streams[k], [learner.batch_rows()])
            if not self.round(batches) and now >= max(starts) and not any(map(len, streams)):
                return self
        raise AssertionError("the agents never fell silent")

    def deviation_db(self, reference):
        return deviation_db([learner.point() for learner in self.learners], reference)
