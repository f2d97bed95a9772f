"""The entry that stores a sampled posterior, which another machine could not sample again."""

import base64
import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, NamedTuple, Self

import numpy as np

from adaptrial.analysis.replay.recorded import rows_by_endpoint
from adaptrial.base.arrays import Floats
from adaptrial.conduct.audit.participants import participants_of
from adaptrial.conduct.commands.command import Command, Draw
from adaptrial.conduct.committee.cut_view import CutView
from adaptrial.conduct.storage.codec import OPTIONAL, Stored, to_json
from adaptrial.conduct.storage.entries import Change, Entry
from adaptrial.conduct.storage.records import LedgerState
from adaptrial.conduct.storage.view import LedgerView
from adaptrial.engine.early_outcomes import informed
from adaptrial.models import Posterior
from adaptrial.models.by_endpoint import PRIMARY_ENDPOINT, ByEndpoint
from adaptrial.models.inference import Inference
from adaptrial.models.posteriors.convergence import Convergence, Run
from adaptrial.models.posteriors.draws import Draws
from adaptrial.models.posteriors.posterior import ALL_ARMS
from adaptrial.models.rows import Rows
from adaptrial.protocol import Protocol

MOST_DISTANCE = 1.5  # standard deviations between the stored draws' mean and the data's own fit


class Sample(NamedTuple):
    """The draws from one fit. Each array is (draws, arms), in base 64."""

    levels: Annotated[str | None, OPTIONAL] = None  # empty if the model gives only means
    means: str = ""  # empty if the model could not be fitted, and then nothing else is stored
    effective_size: Annotated[float | None, Stored(only_with="levels")] = None
    convergence: Annotated[Convergence | None, Stored("sampling", only_with="levels")] = None
    arms: Annotated[int | None, OPTIONAL] = None  # if they are fewer than the protocol's

    @classmethod
    def of(cls, draws: Draws | None, all_arms: int) -> "Sample":
        if draws is None:
            return cls()
        arms = draws.means.shape[1]
        return cls(
            _packed(draws.levels),
            _packed(draws.means),
            draws.effective_size,
            draws.run.convergence if draws.run else None,
            arms if arms < all_arms else None,
        )

    def draws(self, all_arms: int, inference_data: Callable[[], Any]) -> Draws | None:
        if not self.means:
            return None
        assert self.effective_size is not None
        levels = _unpacked(self.levels, self.arms or all_arms) if self.levels else None
        means = _unpacked(self.means, self.arms or all_arms)
        run = Run(self.convergence, inference_data, None) if self.convergence else None
        return Draws(levels, lambda: means, self.effective_size, run)


class Samples(NamedTuple):
    """Those of one endpoint."""

    main: Annotated[Sample, Stored(inline=True)]
    # In a platform, from each late arm's fit to the concurrently randomized participants.
    late_arms: Annotated[dict[str, Sample] | None, OPTIONAL] = None

    @classmethod
    def of(cls, posterior: Posterior) -> "Samples":
        arms = posterior.ready.shape[1]
        samples = {name: Sample.of(draws, arms) for name, draws in posterior.samples().items()}
        return cls(samples.pop(ALL_ARMS), samples or None)

    def read_by(self, inference: Inference, rows: Rows) -> Inference:
        """With these draws in place of new ones. Only a full trace has to be sampled again."""

        def inference_data() -> Any:
            run = Inference.of(inference.model, "nuts", is_real=True).posterior(rows).run
            return run and run.inference_data()

        samples = {ALL_ARMS: self.main, **(self.late_arms or {})}
        stored = {name: each.draws(rows.arms, inference_data) for name, each in samples.items()}
        return replace(inference, is_real=True, stored_draws=stored)


@dataclass(frozen=True)
class StoredDraws(Command[None]):
    """For the look or update that comes next."""

    primary: Annotated[Samples, Stored(inline=True)]  # empty if only other endpoints are sampled
    further: Annotated[dict[str, Samples] | None, Stored("endpoints", optional=True)] = None
    of_cut: Annotated[Literal[True] | None, OPTIONAL] = (
        None  # the committee's, and not all the data
    )

    kind = "draws"
    outdates_look = False

    @classmethod
    def of(cls, posteriors: Mapping[str, Posterior]) -> Self:
        """From those of the endpoints that are sampled."""
        samples = {name: Samples.of(posterior) for name, posterior in posteriors.items()}
        return cls(samples.pop(PRIMARY_ENDPOINT, Samples(Sample())), samples or None)

    def read_by(
        self, inferences: ByEndpoint[Inference], ledger: LedgerView
    ) -> ByEndpoint[Inference]:
        """Each that is sampled takes these draws in place of new ones.

        There are none of an endpoint that nothing read, and that could not be fitted.
        """
        rows, found = _rows_of(ledger), ByEndpoint(inferences)
        for name, inference in inferences.items():
            if inference.is_sampled and name in self._by_endpoint:
                found[name] = self._by_endpoint[name].read_by(inference, rows[name])
        return found

    @property
    def _by_endpoint(self) -> dict[str, Samples]:
        return {PRIMARY_ENDPOINT: self.primary, **(self.further or {})}

    def apply(self, ledger: LedgerView, draw: Draw) -> Change[None]:
        return Change(ledger.counts)

    def problem(self, ledger: LedgerView) -> str | None:
        """They have to be of these data, by the Laplace approximation's contrasts between arms."""
        ledger = CutView.of(ledger) if self.of_cut else ledger
        inferences, rows = usual_inferences(ledger.protocol, is_real=True), _rows_of(ledger)
        for name, samples in self._by_endpoint.items():
            if self.further and not inferences[name].is_sampled:
                continue
            inference = samples.read_by(inferences[name], rows[name])
            if inference.distance_of_stored(rows[name]) > MOST_DISTANCE:
                return "its draws are far from the posterior of the data"
        return None

    def details(self, entry: Entry, state: LedgerState) -> Iterator[str]:
        def diagnostics(samples: Samples) -> str:
            return json.dumps(samples.main.convergence and to_json(samples.main.convergence))

        yield f"posterior draws for the next entry: {diagnostics(self.primary)}"
        yield from (f"of {name}: {diagnostics(own)}" for name, own in (self.further or {}).items())


def usual_inferences(protocol: Protocol, *, is_real: bool) -> ByEndpoint[Inference]:
    """By the methods of a real trial. A user's model need not have been passed."""
    models = protocol.views.map(lambda view: view.model)
    return models.map(lambda each: Inference(each, Inference.usual(each, is_real=True), is_real))


def _rows_of(ledger: LedgerView) -> dict[str, Rows]:
    """As each endpoint's posterior reads them."""
    rows = rows_by_endpoint(ledger.protocol, participants_of(ledger), ledger.in_memory().changes)
    return {**rows, **informed(ledger.protocol, ByEndpoint(rows))}


def _packed(values: Floats | None) -> str:
    return "" if values is None else base64.b64encode(values.astype("<f8").tobytes()).decode()


def _unpacked(text: str, arms: int) -> Floats:
    return np.frombuffer(base64.b64decode(text), "<f8").reshape(-1, arms)
