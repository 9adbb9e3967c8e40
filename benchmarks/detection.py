"""Alarms on labelled public data, beside river's `HalfSpaceTrees` and frozen T² and Q.

    GRASSROOTS_DATA=FOLDER python benchmarks/detection.py [SET...]

Grassroots runs as `simulate --monitor -p 3`, each set as one network. Each peer gets the best of
five thresholds for each set. T² and Q are fitted on all of a machine's unlabelled rows.
"""

import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import COMMAND, public_data
from river import anomaly, preprocessing

from grassroots.monitoring.judging import Measures, judge

SETS = ("servers", "services", "water", "skab", "tep")
LABEL = "anomaly"
_SKAB_TRAINING_ROWS = 400
_TEP_HEALTHY_ROWS = 160
_QUANTILES = (0.5, 0.9, 0.97, 0.99, 0.997)
_MULTIPLES = (1, 2, 4, 8, 16)


def machines(data: Path, name: str) -> Iterator[tuple[str, pd.DataFrame]]:
    if name == "skab":
        for path in sorted(data.glob("skab/*/[0-9]*.csv")):
            rows = pd.read_csv(path, sep=";").drop(columns=["datetime", "changepoint"])
            rows.loc[: _SKAB_TRAINING_ROWS - 1, LABEL] = np.nan
            yield f"{path.parent.name}-{path.stem}", rows
    elif name == "tep":
        healthy = np.loadtxt(data / "tep/d00.dat").T
        for fault in range(1, 22):
            run = np.loadtxt(data / f"tep/d{fault:02}_te.dat")
            labels = np.r_[np.full(len(healthy), np.nan), np.arange(len(run)) >= _TEP_HEALTHY_ROWS]
            rows = pd.DataFrame(np.vstack([healthy, run])).add_prefix("x")
            yield f"fault-{fault}", rows.assign(**{LABEL: labels})
    else:
        for path in sorted(data.glob(f"{name}/*.csv.gz")):
            yield path.name.removesuffix(".csv.gz"), pd.read_csv(path)


def is_held_out(name: str, machine: str) -> bool:
    """Whether it was kept out of the search for the defaults."""
    if name in ("skab", "tep"):
        return int(machine.rpartition("-")[2]) % 3 == 2
    return machine in ("machine-2-7", "service9", "service15")


def ours(fleet: dict[str, pd.DataFrame], *, standing: bool) -> dict[str, np.ndarray]:
    with tempfile.TemporaryDirectory() as folder:
        files = [Path(folder, f"{machine}.csv") for machine in fleet]
        for path, rows in zip(files, fleet.values(), strict=True):
            rows.to_csv(path, index=False)
        options = ["--monitor", "-p", "3", "--labels", LABEL, "--out", f"{folder}/out"]
        subprocess.run([COMMAND, "simulate", *files, *options], check=True, capture_output=True)
        scores = (pd.read_csv(f"{folder}/out/scores/{machine}.csv") for machine in fleet)
        return {
            machine: (table["alarm"] | (table["standing"] & standing)).to_numpy()
            for machine, table in zip(fleet, scores, strict=True)
        }


def trees(rows: pd.DataFrame) -> np.ndarray:
    """Each row's score, before it is learned."""
    model = preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(seed=0)
    scores = []
    for row in rows.to_dict("records"):
        scores.append(model.score_one(row))
        model.learn_one(row)
    return np.array(scores)


def frozen(rows: np.ndarray, training: np.ndarray) -> np.ndarray:
    """The greater of T² and Q on three components, each over its 99% quantile in training."""
    spread = rows[training].std(axis=0)
    scaled = (rows - rows[training].mean(axis=0)) / np.where(spread > 1e-9, spread, 1)
    _, values, axes = np.linalg.svd(scaled[training], full_matrices=False)
    coordinates = scaled @ axes[:3].T
    t2 = ((coordinates / values[:3]) ** 2).sum(axis=1)
    q = ((scaled - coordinates @ axes[:3]) ** 2).sum(axis=1)
    return np.max([s / np.quantile(s[training], 0.99) for s in (t2, q)], axis=0)


def line(name: str, detector: str, parts: list[Measures]) -> str:
    pooled, worst = sum(parts, Measures()), max(part.false or 0 for part in parts)
    cells = [name, detector, f"{pooled.false:.2%}", f"{worst:.1%}"]
    cells.append(f"{pooled.incidents_caught} of {pooled.incidents}")
    cells += [f"{pooled.fc or 0:.3f}", f"{pooled.pages:.1f}", f"{pooled.f1:.3f}"]
    return f"| {' | '.join(cells)} |"


def compare(data: Path, name: str) -> Iterator[str]:
    fleet = dict(machines(data, name))

    def judged(alarms: dict[str, np.ndarray]) -> list[Measures]:
        return [judge(fleet[m][LABEL].to_numpy(float), alarm)[0] for m, alarm in alarms.items()]

    alarms = ours(fleet, standing=name == "tep")
    yield line(name, "Grassroots", judged(alarms))
    if held := {m: alarm for m, alarm in alarms.items() if is_held_out(name, m)}:
        yield line("", f"on the {len(held)} held out", judged(held))
    sensors = {m: rows.drop(columns=LABEL).select_dtypes("number") for m, rows in fleet.items()}

    def best(tries: Iterable[dict[str, np.ndarray]]) -> list[Measures]:
        measure = "f1" if name in ("skab", "tep") else "fc"
        return max(map(judged, tries), key=lambda t: getattr(sum(t, Measures()), measure) or 0)

    scores = {m: trees(rows) for m, rows in sensors.items()}
    tries = ({m: s > np.quantile(s, level) for m, s in scores.items()} for level in _QUANTILES)
    yield line("", "`HalfSpaceTrees`", best(tries))
    training = {m: rows[LABEL].isna().to_numpy() for m, rows in fleet.items()}
    scores = {m: frozen(rows.to_numpy(float), training[m]) for m, rows in sensors.items()}
    tries = ({m: s > times for m, s in scores.items()} for times in _MULTIPLES)
    yield line("", "Frozen T² and Q", best(tries))


if __name__ == "__main__":
    if (folder := public_data()) is None:
        sys.exit("set GRASSROOTS_DATA to the folder of public data")
    print("| Data | Detector | False | Worst machine | Caught | Fc | Pages | F1 |")
    print("|---|---|---|---|---|---|---|---|")
    for chosen in sys.argv[1:] or SETS:
        print(*compare(folder, chosen), sep="\n", flush=True)
