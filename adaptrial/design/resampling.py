"""`resampled`: a scenario whose outcomes are those of a past trial."""

from typing import TYPE_CHECKING, Any

import numpy as np

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import DataError, InputError
from adaptrial.decisions import Superiority
from adaptrial.models import Ordinal, Outcome
from adaptrial.models.outcome import SummedOutcome
from adaptrial.protocol import Arm, Protocol, Scenario, Schedule

if TYPE_CHECKING:
    from adaptrial.data.table import Data


def _has_margin(protocol: Protocol) -> bool:
    rule = protocol.decisions.rule(Superiority)
    return bool(rule and rule.benefit(protocol.outcome).size)


def resampled(protocol: Protocol, data: "Data", *, null: bool = False, **fields: Any) -> Scenario:
    """Each arm's outcomes are drawn, with replacement, from that arm's in the data.

    Under the `null`, every arm's are drawn from all of them. `fields` are the scenario's others,
    such as `accrual`. The data are read through the protocol's [data]; covariates are not kept.
    """
    from adaptrial.data.participants import read_participants

    protocol = Protocol.given(protocol)
    outcome, names = protocol.outcome, protocol.arm_names
    if null and _has_margin(protocol):
        problem = "equal arms do not lie on this protocol's margin. Write that scenario by hand."
        raise InputError(f"null: {problem}")
    plain = outcome.replace(
        covariates=None,
        categorical=None,
        slope_prior=None,
        periods=None,
        pymc_model=None,
        curve=None,
        plateau=None,
    )
    columns = {
        role: name
        for role, name in (protocol.data.columns or {}).items()
        if role in ("arm", "censored", "n", "events", *outcome.columns)
    }
    spelled = protocol.data.replace(
        columns=columns,
        baseline=None,
        missing={
            role: codes
            for role, codes in protocol.data.missing_codes(outcome).items()
            if role in outcome.columns
        },
    )
    reader = Protocol(
        arms=[Arm(name) for name in names],
        outcome=plain.replace(prior=None, hierarchical=None),
        schedule=Schedule(looks=[len(names)]),
        data=spelled,
    )
    people, pools = read_participants(reader, data), {}
    values = people.outcome if people.exposure is None else np.c_[people.outcome, people.exposure]
    for arm, name in enumerate(names):
        pools[name] = values[people.has_outcome & ((people.arm == arm) | null)]
        if not len(pools[name]):
            raise DataError(f"the data have no outcome on {name}. Map an arm to it in [data] arms.")
    truth = {name: _truth(outcome, pool) for name, pool in pools.items()}
    if outcome.in_calendar:
        pools = {name: _uncensored(pool, truth[name]["hazard"]) for name, pool in pools.items()}
    return Scenario(
        truth, resample=pools, **{**_required(outcome, values[people.has_outcome]), **fields}
    )


def with_resampled(protocol: Protocol, data: "Data") -> Protocol:
    """With those in place of its scenarios: by arm and, if that is a null, pooled."""
    accrual = next((each.accrual for each in protocol.scenarios.values()), None)
    names = ({} if _has_margin(protocol) else {"resampled_null": True}) | {"resampled": False}
    scenarios = {
        n: resampled(protocol, data, null=null, accrual=accrual) for n, null in names.items()
    }
    return protocol.replace(scenarios=scenarios)


def _uncensored(pool: Floats, hazard: float) -> Floats:
    """Evenly spaced quantiles of the Kaplan–Meier curve, which goes on at the mean hazard.

    The past trial's censoring came mostly from its own end, which the new one will not share.
    """
    event, time = pool[np.lexsort((-pool[:, 0], pool[:, 1]))].T
    survival = np.cumprod(1 - event / np.arange(len(pool), 0, -1))
    levels = 1 - (np.arange(len(pool)) + 0.5) / len(pool)
    place = np.searchsorted(-survival, -levels)
    beyond = time[-1] + np.log(np.maximum(survival[-1] / levels, 1)) / hazard
    return np.c_[
        np.ones(len(pool)), np.where(place < len(pool), time[place.clip(max=len(pool) - 1)], beyond)
    ]


def _truth(outcome: Outcome, pool: Floats) -> Any:
    """What says which arms are truly superior."""
    if outcome.in_calendar:
        return {"hazard": float(max(pool[:, 0].sum(), 1e-9) / max(pool[:, 1].sum(), 1e-9))}
    if isinstance(outcome, Ordinal):
        return {"probabilities": [float((pool == score).mean()) for score in outcome.scores]}
    if pool.ndim > 1:
        return float(pool[:, 0].sum() / pool[:, 1].sum())
    return float(np.exp(np.log(pool).mean()) if outcome.axis == "log" else pool.mean())


def _required(outcome: Outcome, values: Floats) -> dict[str, float]:
    """The fields that the family asks of every scenario. No resampled outcome depends on them."""
    if "sd" in outcome.scenario_fields:
        logs = np.log(values) if outcome.axis == "log" else values
        return {
            "sd": float(f"{max(logs.std(), 1e-9):.3g}")
            if isinstance(outcome, SummedOutcome)
            else 1e-9
        }
    return {"dispersion": 0.0} if "dispersion" in outcome.scenario_fields else {}
