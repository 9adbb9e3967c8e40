"""The labels that say what an alarm is about, on the coordinator's Prometheus page."""

import pytest

from grassroots.coordinator.web.families import families
from support.machines import machine
from support.simulated import look, simulation, status_of


@pytest.mark.usefixtures("coarse_replay")
def test_an_alarm_has_its_first_cause_and_sensor_while_it_is_on():
    shares = [machine("gaussian", 1200, seed=seed) for seed in range(3)]
    shares[0][700:1000, 1] += 10
    shares[0][850:1000, 6] -= 8
    shares[1][700:1000, 4] = shares[1][700, 4]
    network = simulation(shares, monitor=True, rate=10)

    def alarms():
        page = families(network.coordinator, status_of(network) | {"failed_handshakes": 0})
        (family,) = (one for one in page if one.name == "grassroots_agent_alarm")
        return {sample.labels["agent"]: (sample.labels, sample.value) for sample in family.samples}

    before, during, grown, after = (look(network, at, alarms) for at in (65, 84, 95, 115))
    network.run()
    calm = {name: ({"agent": name}, 0) for name in network.devices}
    alarmed = calm | {
        "a0": ({"agent": "a0", "cause": "shift", "sensor": "x1"}, 1),
        "a1": ({"agent": "a1", "cause": "stuck", "sensor": "x4"}, 1),
    }
    assert before == after == [calm]
    assert during == grown == [alarmed]
    raised = [e for e in status_of(network)["alarms"] if e["event"] == "raised"]
    assert [event["sensors"] for event in raised if event["agent"] == "a0"] == [["x1"], ["x6"]]
