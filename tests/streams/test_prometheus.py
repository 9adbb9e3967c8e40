"""Prometheus pages, from a scripted server and from real node_exporters on loopback."""

import http.server
import itertools
import threading

import numpy as np
import pytest

from grassroots.streams.live.metrics import Metrics
from support.exporter import exporting

GAP = np.nan


@pytest.fixture
def exporter():
    """Serves each of `pages` once: text, or a status."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            server.authorizations.append(self.headers["Authorization"])
            page = server.pages.pop(0) if server.pages else 503
            self.send_response(page if isinstance(page, int) else 200)
            self.end_headers()
            self.wfile.write(str(page).encode())

        def log_message(self, *_):
            pass

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.authorizations = []
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        yield server
        server.shutdown()


def page(total, heat):
    return (
        f'# TYPE jobs_total counter\njobs_total{{kind="a,b",code="200"}} {total}\n'
        f"# TYPE heat gauge\nheat {heat}\n# TYPE wait histogram\n"
        f'wait_bucket{{le="+Inf"}} {total}\nwait_count {total}\nwait_sum {2 * total}\n'
    )


@pytest.fixture
def scraped(exporter, listen, monkeypatch):
    """A feed of these pages, which are read as if two seconds apart."""
    read, seconds = Metrics.read, itertools.count(0, 2)
    monkeypatch.setattr(Metrics, "read", lambda self, text, _: read(self, text, next(seconds)))

    def scraped(*pages, **options):
        exporter.pages = list(pages)
        address = f"http://me:s3cret@127.0.0.1:{exporter.server_port}/metrics?token=s3cret"
        return listen(address, period="10ms", **options)

    return scraped


def test_turns_counters_into_rates(scraped, exporter, caplog):
    feed = scraped(
        page(10, 1), page(16, 2), 500, page(18, "+Inf"), page(3, 4), exclude="wait_count"
    )
    np.testing.assert_array_equal(feed.rows(3), [[2, 3, 6], [GAP, 1, 2], [4, GAP, GAP]])
    assert feed.columns == ("heat", "jobs_total{code=200;kind=a b}", "wait_sum")
    assert exporter.authorizations[0] == "Basic bWU6czNjcmV0"
    assert "answered 500" in caplog.text
    assert "s3cret" not in caplog.text


@pytest.mark.parametrize(("first", "message"), [(404, "answered 404"), ("<p>a b", "text format")])
def test_a_failed_first_reading_is_named_and_tried_again(scraped, caplog, first, message):
    assert scraped(first, "a 1", "a 2").rows(1).tolist() == [[2]]
    assert message in caplog.text


def test_a_late_series_is_a_new_column(scraped):
    feed = scraped("a 1", "a 1", 'a 1\nb 2\nc{k="v"} 3\n', "b 4", exclude="c")
    np.testing.assert_array_equal(feed.rows(3), [[1, GAP], [1, 2], [GAP, 4]])


def test_a_sample_is_timed_by_its_own_stamp_and_read_once(scraped):
    stamped = [f"a_total {n} {1_800_000_000_000 + ms}" for n, ms in ((0, 0), (5, 500), (8, 3500))]
    feed = scraped(*stamped[:2], *stamped[1:])
    assert feed.rows(2).tolist() == [[10], [1]]
    assert feed.blocks[-1].times[-1] == "2027-01-15T08:00:03.500000Z"


def test_a_moment_is_no_sensor_but_a_count_of_things_created_is(scraped):
    text = "jobs_created 1.8e9\npods_created 3\nbackup_time_seconds 1.8e9\nheap_bytes 1.8e9\n"
    feed = scraped(text, text)
    assert (feed.rows(1).tolist(), feed.columns) == ([[1.8e9, 3]], ("heap_bytes", "pods_created"))


def test_hosts_with_different_devices_have_the_same_columns(tmp_path, listen):
    with (
        exporting(tmp_path / "a", 2, ["sda"], ["eth0"]) as small,
        exporting(tmp_path / "b", 8, ["nvme0n1", "sdb"], ["enp3s0", "wlan0"]) as large,
    ):
        feeds = [listen(host.url, period="50ms") for host in (small, large)]
        means = [np.nanmean(feed.rows(8), axis=0) for feed in feeds]
    assert feeds[0].columns == feeds[1].columns
    assert "node_time_seconds" not in feeds[0].columns
    idle = feeds[0].columns.index("node_cpu_seconds_total{mode=idle}")
    assert 0.3 < means[0][idle] / 2 < 1.5
    assert 0.3 < means[1][idle] / 8 < 1.5


def test_any_series_of_a_host_can_be_asked_for(tmp_path, listen):
    asked = ("node_vmstat_pgfault", "node_cpu_seconds_total{cpu=1;mode=idle}")
    summed, metric = "node_cpu_seconds_total{mode=user}", "node_disk_read_bytes_total"
    with exporting(tmp_path, 2, ["sda", "sdb"], ["eth0"]) as host:
        feed = listen(host.url, period="50ms", columns=(*asked, summed, metric))
        faults = feed.rows(4)[:, 0]
    assert feed.columns == (*asked, summed, f"{metric}{{device=sda}}", f"{metric}{{device=sdb}}")
    assert 0 < faults.mean() < 1e5, "an untyped counter, which stands at about 1e6"
