"""The `Refinement` of truncated summaries: it keeps the detail, and weighs what is asked about."""

import functools
from collections.abc import Callable, Generator, Sequence

import numpy as np

from grassroots.core.arrays import Array, Arrays
from grassroots.core.errors import MessageError
from grassroots.core.settings.learning import Learning
from grassroots.learning.covariance.answering import Part, answer
from grassroots.learning.covariance.detail import Detail, detailed_form
from grassroots.learning.covariance.forgetting import Forgetting
from grassroots.learning.covariance.low_rank import LowRank
from grassroots.learning.covariance.messages import Dated, Layout
from grassroots.learning.covariance.refining import Refined, refine
from grassroots.learning.covariance.summary import Form, Summary
from grassroots.learning.refinement import Refinement

# −54 dB. It bounds the components before the last pass, so the result is usually far better.
_TARGET = 0.002


class Refiner(Refinement):
    def __init__(
        self, layout: Layout, form: LowRank, forgetting: Forgetting, settings: Learning
    ) -> None:
        self._layout, self._form, self._forgetting, self._settings = (
            layout,
            form,
            forgetting,
            settings,
        )
        self._detail: Detail | None = None

    @functools.cached_property
    def _detailed(self) -> Form:
        return detailed_form(self._form)

    def add(self, rows: Array, weights: Array | None) -> None:
        self._detail = (self._detail or Detail(self._detailed)).add(rows, weights)

    def follow(self, own: Arrays | None) -> None:
        """Let the detail fade as the agent's own summary has."""
        if self._detail is None:
            self.restart(own)
        elif own is None:
            self._detail = self._detail._replace(fresh=0)
        else:
            self._detail = self._detail.weighing(own["totals"].item(0))

    def restart(self, own: Arrays | None) -> None:
        summary = None if own is None else self._layout.unpack(own).summary
        self._detail = (
            Detail.of(self._detailed, self._form, summary) if summary and summary.weight else None
        )

    def widen_from(self, narrow: "Refiner") -> None:
        self._detail = narrow._detail and narrow._detail.widened(self._detailed)

    def widen_whole(self, own: Summary, form: Form) -> None:
        """Keep as the detail an own summary that was too narrow to need truncating."""
        if own.weight:
            detail = Detail(form, (own.columns, form.pack(own)), own.weight)
            self._detail = detail.widened(self._detailed)

    def state(self) -> Arrays:
        return self._detail.state() if self._detail else {}

    def restore(self, state: Arrays) -> None:
        self._detail = Detail.restored(self._detailed, state) if state else None

    def questions(self, gathered: Arrays) -> Generator[Arrays, Arrays, Arrays]:
        pooled = self._layout.unpack(gathered)
        if not pooled.summary.weight:
            return gathered
        frame = {name: gathered[name] for name in ("totals", "columns", "ages") if name in gathered}
        asking = refine(self._form, pooled.summary, self._settings, _TARGET)
        try:
            heard = yield {**next(asking), **frame}
            while True:
                heard = yield asking.send(heard)
        except StopIteration as end:
            return self._layout.pack(_with(pooled, end.value))

    def answerer(self, own: Arrays | None, others: Sequence[Arrays]) -> Callable[[Arrays], Arrays]:
        if own is not None:
            self.follow(own)
        detail, parts, frames = self._detail, list[Part](), list[Array]()

        def answer_next(question: Arrays) -> Arrays:
            if not frames:
                weight, date_s, ages = self._layout.check_frame(question)
                frames.append(question["columns"])
                for message in [*others, *([] if own is None else [own])]:
                    dated = self._layout.unpack(message)
                    (faded,) = self._forgetting.alike([dated], date_s, 1, ages, date_s)
                    if not (share := min(faded.summary.weight / (weight or np.inf), 1e6)):
                        continue
                    if message is own and detail is not None:
                        summary, lost = detail.summary()
                        parts.append(Part(detail.form, summary, share, lost))
                    else:
                        parts.append(
                            Part(
                                self._form, dated.summary, share, self._form.weakest(dated.summary)
                            )
                        )
            elif "columns" in question:
                raise MessageError("shape", "only the first question has a frame")
            return answer(parts, frames[0], question)

        return answer_next

    def alone(
        self, held: Dated, correlate: Callable[[Array, Array], Array], target: float
    ) -> Dated:
        asking, columns = (
            refine(self._form, held.summary, self._settings, target),
            held.summary.columns,
        )
        first = {"totals": np.array([1.0, 0.0]), "moments": np.ones(columns.shape)}
        try:
            question = next(asking)
            while True:
                question = asking.send({"images": correlate(columns, question["probes"]), **first})
        except StopIteration as end:
            return _with(held, end.value)


def _with(pooled: Dated, refined: Refined) -> Dated:
    return pooled._replace(
        summary=refined.summary, error=refined.error, refined=1.0, unknown=refined.unknown
    )
