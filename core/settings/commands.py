"""What each command takes, put together from groups. Their order is that of `--help`."""

from typing import Self

from pydantic import model_validator

from grassroots.core.settings.experiment import Running
from grassroots.core.settings.faults import Fault, Faults, Impairment
from grassroots.core.settings.graphing import GraphFiles, Graphing
from grassroots.core.settings.learning import Fitting, Learning
from grassroots.core.settings.monitoring import IncidentFile, Monitoring
from grassroots.core.settings.network import Linking
from grassroots.core.settings.reading import Dealing, Grouping, Reading
from grassroots.core.settings.roles import AgentRole, CoordinatorRole, Serving
from grassroots.core.settings.sending import Sending
from grassroots.core.settings.sweeping import Drawing, Scheduling

# The length of a round when a delay is given in rounds and no deadline is.
ROUND_S = 0.01


class Network(Fitting, Linking, Sending, Monitoring, Impairment, Faults):
    """All that a coordinator hands out, whether it is deployed, local or simulated."""

    @property
    def timeline(self) -> tuple[Fault, ...]:
        if not self.impairs:
            return self.faults
        return (Fault(**self.only(Impairment).model_dump()), *self.faults)

    @property
    def learning(self) -> Learning:
        learning = self.only(Learning)
        if self.deadline is None and any(isinstance(f.delay, str) for f in self.timeline):
            return learning.model_copy(update={"deadline": ROUND_S})
        return learning

    @model_validator(mode="after")
    def _check_progress(self) -> Self:
        if self.waits and any(fault.cuts and fault.duration is None for fault in self.timeline):
            raise ValueError("lockstep would wait for ever on a link that is cut for good")
        return self


class Coordinating(
    CoordinatorRole, Serving, Fitting, Linking, Sending, Monitoring, Impairment, Faults
):
    """`grassroots coordinator`."""

    @property
    def network(self) -> Network:
        return self.only(Network)

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        return self.check_as(Network)


class Joining(AgentRole, Serving, Sending, Reading):
    """`grassroots agent`."""


class Experiment(
    Running, Fitting, Linking, Sending, Reading, Dealing, Monitoring, Impairment, Faults
):
    """`grassroots run` and `grassroots simulate`, and each run of a sweep."""

    @property
    def network(self) -> Network:
        return self.only(Network)

    @property
    def learning(self) -> Learning:
        return self.network.learning

    @model_validator(mode="after")
    def _check_parts(self) -> Self:
        return self.check_as(Network, Grouping)

    @model_validator(mode="after")
    def _check_sharing(self) -> Self:
        if self.by and self.agents:
            raise ValueError("--by gives an agent to each value, so it cannot go with --agents")
        return self

    @model_validator(mode="after")
    def _check_alarms_to_judge(self) -> Self:
        if self.labels and not self.monitor:
            raise ValueError(
                "--labels judges alarms, so it needs --monitor; "
                "to leave the column out, give --exclude"
            )
        return self


class Sweeping(Scheduling, Drawing):
    """`grassroots sweep`."""


class Scoring(IncidentFile, Monitoring, Reading):
    """`grassroots score`."""


class GraphCommand(GraphFiles, Graphing, Reading):
    """`grassroots graph`."""
