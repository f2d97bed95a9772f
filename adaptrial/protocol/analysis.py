"""The prespecified analysis."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY
from typing import Annotated, Any, Literal

from pydantic import Field, PlainValidator

from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import listing, percent
from adaptrial.base.spec import Flag, Names, Probability, Spec, one_of, pick, spec, table
from adaptrial.decisions.multiplicity.graph import Graph, read_testing_order
from adaptrial.estimators import ESTIMATORS, ConcurrentIpw, Estimator, Unadjusted
from adaptrial.estimators.intervals.boundary import ONE_LOOK, Boundary
from adaptrial.estimators.intervals.multiplicity import Bonferroni, Sidak
from adaptrial.models import Outcome
from adaptrial.models.scales import Scale, in_words
from adaptrial.protocol.analysis_plan.analysis_sets import read_sets
from adaptrial.protocol.analysis_plan.imputation import Imputation
from adaptrial.protocol.analysis_plan.landmarks import read_landmarks
from adaptrial.protocol.analysis_plan.subgroups import Subgroup, read_subgroups

Multiplicity = Literal["sidak", "bonferroni", "none"]
DegreesOfFreedom = Literal["kenward_roger", "satterthwaite"]


@spec
class Analysis(Spec):
    """The prespecified final analysis: its estimator, scale, level and multiplicity adjustment.

    Parameters
    ----------
    primary : str, default "bias_corrected"
        The estimator of the primary analysis: any of the methods of `analyze`.
    scale : str, optional
        The summary measure of its contrasts, such as "odds_ratio". By default the outcome's first.
    level : float, default 0.95
        The two-sided confidence level of every interval.
    multiplicity : "sidak", "bonferroni" or "none", default "sidak"
        How simultaneous confidence intervals and adjusted p-values are made. A spending test has a
        method of its own, which then serves the primary contrasts unless this is "none".
    covariates : sequence of str, optional
        The baseline columns that the primary and augmented estimators are adjusted for. By default
        the outcome's.
    adjust : bool, optional
        Whether the primary analysis is adjusted for those covariates and for the strata of the
        randomization. By default it is, where there are any.
    testing_order : sequence of str or Graph, optional
        The endpoints in the order in which they are tested, beginning with "outcome"; or a graph of
        weights and edges. By default no secondary endpoint has a confirmatory test.
    degrees_of_freedom : "kenward_roger" or "satterthwaite", optional
        The small-sample method of the mixed model, for an endpoint that has `visits`. By default
        Kenward and Roger's, which also adjusts the standard errors.
    covariates_by_visit : bool, optional
        Gives the covariates and strata an effect of their own at each visit of the mixed model. By
        default each has one effect.
    subgroups : sequence of str or Subgroup, optional
        The baseline columns within whose levels each contrast is also estimated, with a test of
        interaction for each.
    landmarks : sequence of float, optional
        The times at which Kaplan–Meier rates are reported, in the outcome's unit. By default up to
        three round times that follow-up has reached.
    sets : mapping of str to table, optional
        Analysis sets, each with the value or values that its members have in some columns, such as
        `{"per_protocol": {"PPROTFL": "Y"}}`. They replace the default definitions of
        "intention_to_treat", "modified_intention_to_treat", "per_protocol" and "safety", or add
        other sets. The primary analysis and the rules still read everyone who was randomized.
    imputation : Imputation, optional
        Multiple imputation of the missing outcomes, which the final analysis then has as a
        sensitivity analysis.

    Notes
    -----
    With m contrasts and a level of 1 − α, each simultaneous interval has the level

        (1 − α)^(1/m) (Šidák), or 1 − α / m (Bonferroni).

    References
    ----------
    - Šidák, Z. (1967). Rectangular confidence regions for the means of multivariate normal
      distributions. *Journal of the American Statistical Association*.

    Examples
    --------
    >>> import adaptrial as at
    >>> plan = at.Analysis(scale="odds_ratio", level=0.9)
    >>> at.ready_protocol("starter").replace(analysis=plan).analysis.scale
    'odds_ratio'
    """

    _: KW_ONLY
    primary: Annotated[str, PlainValidator(lambda name: pick(name, ESTIMATORS))] = "bias_corrected"
    scale: Scale | None = None
    level: Annotated[Probability, Field(ge=0.5, le=0.99999)] = 0.95
    multiplicity: Annotated[Multiplicity, one_of(Multiplicity)] = "sidak"
    covariates: Names | None = None
    adjust: bool | None = None
    testing_order: Annotated[Sequence[str] | Graph, PlainValidator(read_testing_order)] | None = (
        None
    )

    @property
    def graph(self) -> Graph | None:
        """The testing order, however it is stated."""
        order = self.testing_order
        return order if order is None or isinstance(order, Graph) else Graph(order=order)

    degrees_of_freedom: Annotated[DegreesOfFreedom, one_of(DegreesOfFreedom)] | None = None
    covariates_by_visit: Flag | None = None
    subgroups: Annotated[Sequence[Subgroup], PlainValidator(read_subgroups)] | None = None
    landmarks: Annotated[Sequence[float], PlainValidator(read_landmarks)] | None = None
    sets: Annotated[Mapping[str, Mapping[str, Any]], PlainValidator(read_sets)] | None = None
    imputation: Annotated[Imputation, table(Imputation)] | None = None

    @property
    def set_columns(self) -> list[str]:
        return list(dict.fromkeys(name for own in (self.sets or {}).values() for name in own))

    @property
    def baseline_columns(self) -> list[str]:
        """Those that it names apart from its covariates."""
        return [name for names in self.baseline_lists.values() for name in names]

    @property
    def baseline_lists(self) -> dict[str, Sequence[str]]:
        """The same, by the field that names them."""
        auxiliary = self.imputation.auxiliary if self.imputation else None
        return {
            "analysis.subgroups": [each.column for each in self.subgroups or ()],
            "analysis.imputation.auxiliary": auxiliary or (),
        }

    @property
    def uses_kenward_roger(self) -> bool:
        return self.degrees_of_freedom != "satterthwaite"

    def estimator(self, method: str = "primary") -> type[Estimator]:
        return ESTIMATORS[self.primary if method == "primary" else method]

    def adjusting_for(self, comparisons: int) -> Boundary | None:
        """None if there are several, and the protocol adjusts for none."""
        if comparisons == 1:
            return ONE_LOOK
        method = {"sidak": Sidak, "bonferroni": Bonferroni}.get(self.multiplicity)
        return method(comparisons) if method else None

    def check(self, outcome: Outcome) -> None:
        if self.estimator() is Unadjusted:
            problem = "to leave out the covariates, state adjust = false and keep the default here."
            raise ProtocolError("primary", problem)
        scales = self.estimator().scales(outcome)
        if self.scale not in (None, *scales):
            problem = f"{self.scale} does not suit this outcome and method."
            raise ProtocolError("scale", f"{problem} Use {listing(scales, 'or')}.")

    def describe(self, scale: str, ordinary: str | None, can_bootstrap: bool) -> str:
        summary = self.estimator().summary
        if issubclass(self.estimator(), ConcurrentIpw) and not can_bootstrap:
            summary = ConcurrentIpw.summary
        if ordinary and issubclass(self.estimator(), ConcurrentIpw):
            summary = ordinary
        text = (
            f"The primary analysis is {summary}. It gives each contrast "
            f"as a {in_words(scale)}, with a {percent(self.level)} interval."
        )
        return text.replace("a odds", "an odds").replace("a RMST", "an RMST")
