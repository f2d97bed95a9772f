"""A protocol's statistical model, in words."""

from collections.abc import Iterator

from adaptrial.base.prose import counted, listing
from adaptrial.models import Gamma, Mixture
from adaptrial.models.checks.borrowing import effective_size
from adaptrial.models.inference import METHODS, Inference
from adaptrial.models.model import Model
from adaptrial.models.priors import Prior
from adaptrial.models.terms import HierarchicalBorrowing


def describe(model: Model, is_named: bool = False) -> Iterator[str]:
    """`is_named` if the sentence before has named its endpoint."""
    outcome, structure = model.outcome, model.structure
    yield _as_named(outcome.describe()) if is_named else outcome.describe()
    yield from structure.describe(model)
    if user := model.user_model:
        source = f"has the hash {user.sha256}" if user.sha256 else "is not yet in the fingerprint"
        yield (
            f"Your PyMC model {user.name} takes the place of the built-in one. Its source {source}."
        )
    else:
        adjusted = [words for term in model.terms for words in term.adjusts_for]
        if adjusted and not structure.allocation_covariates:
            yield (
                f"The model is a {outcome.regression}, adjusted for {listing(adjusted, most=100)}. "
                f"An arm's {outcome.named_quantity} is standardized over everyone randomized."
            )
        if structure.takes_priors:
            yield from _describe_priors(model)
    if model.stated_method or not model.is_conjugate:
        yield (
            "A real look computes the posterior by "
            f"{METHODS[Inference.usual(model, is_real=True)]}."
        )
    yield from _describe_late_arms(model)


def _as_named(text: str) -> str:
    return text.replace("The outcome's", "Its", 1).replace("The outcome", "It", 1)


def _describe_late_arms(model: Model) -> Iterator[str]:
    if late := [
        f"{name} {count:,}"
        for name, count in zip(model.names, model.burn_ins, strict=False)
        if count
    ]:
        controls = "the controls since it opened" if model.concurrent_arms else "all controls"
        yield (
            "An arm that opens later gets an equal share, and no rule reads it, until it has its "
            f"own burn-in of outcomes ({listing(late, most=200)}). It is compared with {controls}."
        )
        if model.borrows and model.concurrent_arms:
            yield "In that comparison it borrows only from concurrently randomized participants."


def _describe_priors(model: Model) -> Iterator[str]:
    outcome = model.outcome
    if borrowing := model.term(HierarchicalBorrowing):
        scale = f"scale {borrowing.scale:g}" if borrowing.scale else "a default scale"
        pooled = listing((model.names[arm] for arm in borrowing.arms), most=200)
        yield (
            f"{pooled} are drawn toward their average, with a half-normal prior of {scale} on the "
            "standard deviation between them."
        )
    labels = {
        "their average" if k in model.pooled_arms else name: prior
        for k, (name, prior) in enumerate(zip(model.names, model.priors, strict=True))
    }
    for prior in dict.fromkeys(labels.values()):
        arms = [name for name, own in labels.items() if own == prior]
        who = "every arm" if len(arms) == len(model.names) else listing(arms, most=200)
        where = " at average covariates" if outcome.covariates and not prior.is_effect else ""
        yield f"The prior for {who}{where} is {prior.describe()}."
        if isinstance(prior, Mixture) and (size := effective_size(prior, outcome.known_sd)) > 0:
            unit = "event" if isinstance(prior.components[0], Gamma) else outcome.prior_unit
            yield f"It is worth about {counted(round(size), unit)}."
    if isinstance(outcome.slope_prior, Prior):
        yield (
            "The prior for each slope, for one standard deviation or a category, is "
            f"{outcome.slope_prior.describe()}."
        )
    if model.nuisance_prior:
        yield f"The prior for {outcome.nuisance} is {model.nuisance_prior.describe()}."
