"""Run the benchmarks, or the named ones, and print one Markdown table."""

import importlib
import sys

from harness import Result
from threadpoolctl import threadpool_info

TOPICS = (
    "diffusion",
    "earlier",
    "live",
    "idle",
    "methods",
    "streaming_pca",
    "commands",
    "alarms",
    "graphs",
    "reading",
    "report",
    "scale",
    "study",
)


def amount(value: float, unit: str) -> str:
    if unit != "s":
        return f"{value:,.3g} {unit}" if value < 1000 else f"{value:,.0f} {unit}"
    size, name = next(u for u in ((1, "s"), (1e-3, "ms"), (1e-6, "µs"), (0, "")) if value >= u[0])
    return f"{value / size:.3g} {name}" if size else f"{value * 1e9:.3g} ns"


def line(result: Result) -> str:
    ratio = result.peer / result.ours
    verdict = "" if result.target is None or ratio >= result.target else ", **short**"
    cells = [
        result.work,
        amount(result.ours, result.unit),
        f"{result.beside}: {amount(result.peer, result.unit)}",
        f"{ratio:.2f}×" if ratio < 10 else f"{ratio:,.0f}×",
        "" if result.target is None else f"{result.target:.3g}×{verdict}",
    ]
    return f"| {' | '.join(cells)} |"


def main(topics: list[str]) -> None:
    modules = [importlib.import_module(topic) for topic in topics or TOPICS]
    blas = {(i["architecture"], i["num_threads"]) for i in threadpool_info() if "architecture" in i}
    print(f"BLAS kernels and threads: {sorted(blas)}\n")
    print("| Work | Grassroots | Beside | Ratio | Target |\n|---|---|---|---|---|")
    for module in modules:
        for result in module.measure():
            print(line(result), flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
