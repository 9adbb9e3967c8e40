"""The dashboard's own page and scripts, over views of a simulated network."""

import json

import numpy as np

from grassroots.coordinator.web.sensors import sensor_graph
from grassroots.reports import page as markup
from grassroots.reports.view import view
from support.simulated import simulation, status_of


def view_of(network):
    metrics = network.coordinator.metrics
    content = view(status_of(network), metrics.samples, metrics.model)
    return json.loads(
        json.dumps(content | {"graph": metrics.model and sensor_graph(metrics.model)})
    )


def views(network, *times):
    """Run until the last of the times, and give the view at each."""
    seen = []
    for time in times:
        network.at(time, lambda: seen.append(view_of(network)))
    network.at(times[-1], network.interrupt)
    network.run()
    return seen


def shares(agents, rows, columns=4):
    return list(np.random.default_rng(0).normal(size=(agents, rows, columns)).cumsum(axis=2))


def network(agents=4, rows=3000, **settings):
    return simulation(shares(agents, rows), **{"rate": 100, **settings})


class Dashboard:
    """The browser's requests are answered from `view`, and go nowhere."""

    def __init__(self, page, first):
        self.page, self.view = page, first
        page.unroute_all()
        page.route("**/*", self._answer)
        page.goto("http://localhost/")
        page.locator("#tiles strong").first.wait_for()

    def show(self, content):
        self.view = content
        self.page.wait_for_function(
            "t => shown.status.time_s === t", arg=content["status"]["time_s"]
        )

    def text(self, selector):
        return self.page.locator(selector).inner_text()

    def _answer(self, route):
        name = route.request.url.rpartition("/")[2]
        if name == "view":
            route.fulfill(json=self.view)
        elif name:
            route.fulfill(
                path=markup.scripts()[name], content_type="text/javascript; charset=utf-8"
            )
        else:
            route.fulfill(body=markup.dashboard(), content_type="text/html")
