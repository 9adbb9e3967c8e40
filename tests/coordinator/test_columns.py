"""Which columns the model takes on, and what is said of them."""

import pytest

from grassroots.coordinator.columns import slips, unite
from grassroots.core.errors import DataError
from grassroots.core.settings.learning import Learning

SETTINGS = Learning.parse({"components": 1})


def test_new_names_are_appended_and_known_ones_match_in_any_case():
    assert unite(("Flow", "oil temp"), ("rpm", "OIL  TEMP"), SETTINGS) == (
        "Flow",
        "oil temp",
        "rpm",
    )


@pytest.mark.parametrize(
    ("columns", "own", "settings", "cause"),
    [
        ("a b", "c d", {}, "no column in common with the model: it has c, d"),
        ("a b", "x0 x1", {}, "no column in common"),
        ("x0 x1", "x0 x1 x2", {}, "extra x2. Columns without names"),
        ("x0 x1 x2", "x0 x1", {}, "missing x2. Columns without names"),
        ("a b", "a c", {"method": "atc"}, "missing b; extra c. The method atc needs the same"),
        ("a b", "a", {"method": "atc"}, "missing b.* only silent for now, name them all"),
        ("a b", "a b c", {"method": "atc"}, "extra c. .* at every agent$"),
        (" ".join(f"s{k}" for k in range(2048)), "s0 t", {}, "A model of 2,049 columns"),
    ],
    ids=range(8),
)
def test_a_refusal_names_its_cause(columns, own, settings, cause):
    with pytest.raises(DataError, match=cause):
        unite(tuple(columns.split()), own.split(), Learning.parse({"components": 1, **settings}))


@pytest.mark.parametrize(
    ("known", "new"),
    [
        ("temperature", "temprature"),
        ("temperature", "temperatuer"),
        ("temperature", "Temperatur"),
        ("pressure_2", "presssure_2"),
        ("vibration", "vibrasion"),
        ("oil_temp", "oil temp"),
        ("oil_temp", "OilTemp"),
        ("oil_temp", "oil_tmep"),
        ("pump1", "pump_1"),
    ],
)
def test_a_slip_is_remarked_on_at_the_agent_that_brought_it(known, new):
    (remark,) = slips(["rpm", new], [known, "rpm", new])
    assert f"{new} looks like a slip for {known}" in remark
    assert not slips(["rpm", known], [known, "rpm", new])
    assert not slips(["rpm", known, new], [known, "rpm", new])


@pytest.mark.parametrize(
    "names",
    [
        "pump1 pump2",
        "pump1 pump12",
        "t1_12 t11_2",
        "pump_a pump_b",
        "accelX accelY",
        "accelx accely",
        "xaccel yaccel",
        "flow_in flow_out",
        "temp_min temp_max",
        "NO NOx",
        "PM2.5 PM10",
        "温度 湿度",
    ],
)
def test_names_that_differ_on_purpose_are_no_slip(names):
    known, new = names.split()
    assert not slips(["rpm", new], [known, "rpm", new])
