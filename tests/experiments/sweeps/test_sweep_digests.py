import functools
import importlib
import sys

import pytest
from pydantic import Field

from grassroots.experiments.sweeps.digests import code_digest
from grassroots.geometry.euclidean import Euclidean
from grassroots.learning import registry
from grassroots.learning.diffusion import Diffusion
from grassroots.learning.options import Options


def digest(method):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(registry._METHODS, "registered", {"mine": method})
        return code_digest("grassroots.methods", "mine")


@pytest.mark.parametrize(
    "wrap",
    [
        lambda module: functools.partial(module.slope),
        lambda module: Diffusion(Euclidean, functools.partial(module.slope)),
        lambda module: Diffusion(Euclidean, lambda *given: module.slope(*given)),
    ],
)
def test_an_edited_module_shows_however_its_function_is_wrapped(wrap, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (source := tmp_path / "my_slope.py").write_text("def slope(point, rows): return point")
    method = wrap(importlib.import_module("my_slope"))
    before = digest(method)
    assert digest(method) == before
    source.write_text("def slope(point, rows): return -point")
    assert digest(method) != before
    del sys.modules["my_slope"]


def test_a_scripts_class_goes_by_its_definition():
    def defined(default, step):
        class Ridge(Options):
            penalty: float = Field(default, ge=0)

            def build(self):
                return Diffusion(Euclidean, lambda point, rows: self.penalty * point, step)

        return Ridge

    first, *others = [digest(defined(*given)) for given in ((0, 1), (0, 1), (2, 1), (0, 2))]
    assert [other == first for other in others] == [True, False, False]
