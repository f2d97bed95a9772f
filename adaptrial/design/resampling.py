"""`resampled`: a scenario whose outcomes are those of a past trial."""

from typing import TYPE_CHECKING, Any

import numpy as np

from adaptrial.base.errors import DataError, InputError
from adaptrial.base.recipe import sources_of
from adaptrial.design.null_space import scenario_builder
from adaptrial.protocol import Arm, Protocol, Scenario, Schedule

if TYPE_CHECKING:
    from adaptrial.data.parsing.table import Data


def resampled(protocol: Protocol, data: "Data", *, null: bool = False, **fields: Any) -> Scenario:
    """Make a scenario that draws outcomes, with replacement, from those of a past trial.

    Times to an event are drawn from the Kaplan–Meier curve. Covariates are not kept.

    Parameters
    ----------
    protocol : Protocol
        The design. The data are read through its `data`.
    data : pandas.DataFrame, str or path
        The past trial's participants.
    null : bool, default False
        Whether every arm draws from all the outcomes together. By default each draws from its own.
    **fields : object
        The scenario's other fields, such as `accrual`.

    Returns
    -------
    Scenario

    References
    ----------
    - Efron, B. (1979). Bootstrap methods: another look at the jackknife. *Annals of Statistics*.

    Examples
    --------
    >>> import adaptrial as at
    >>> import pandas as pd
    >>> past = pd.DataFrame({"arm": list("AABBCC"), "outcome": [0, 0, 0, 1, 1, 1]})
    >>> dict(at.resampled(at.ready_protocol("starter"), past).truth)
    {'A': 0.0, 'B': 0.5, 'C': 1.0}
    """
    from adaptrial.data.reading import read_participants

    protocol = Protocol.given(protocol)
    outcome, names = protocol.outcome, protocol.arm_names
    if protocol.endpoints:
        raise InputError(
            "resample: this is not supported with several endpoints. Write the scenario by hand, "
            "with `resample` for any endpoint that should have it."
        )
    if null and protocol.superiority_margin:
        problem = "equal arms do not lie on this protocol's margin. Write that scenario by hand."
        raise InputError(f"null: {problem}")
    model_fields = ("covariates", "categorical", "slope_prior", "periods", "pymc_model", "curve")
    plain = outcome.replace(**dict.fromkeys(model_fields), plateau=None)
    is_joined = protocol.data.where or len(sources_of(data)) > 1
    columns = {
        role: name
        for role, name in (protocol.data.columns or {}).items()
        if role in ("arm", "censored", "n", "events", *outcome.columns)
        or (role == "participant" and is_joined)
    }
    spelled = protocol.data.replace(
        columns=columns,
        baseline=None,
        baseline_where=None,
        disposition=None,
        endpoints=None,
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
    participants, pools = read_participants(reader, data), {}
    values = participants.outcome
    if participants.exposure is not None:
        values = np.c_[participants.outcome, participants.exposure]
    for arm, name in enumerate(names):
        pools[name] = values[participants.has_outcome & ((participants.arm == arm) | null)]
        if not len(pools[name]):
            raise DataError(f"the data have no outcome on {name}. Map an arm to it in [data] arms.")
    required = scenario_builder(protocol).resampled(pools, values[participants.has_outcome])
    return Scenario(**{**required, **fields})


def with_resampled(protocol: Protocol, data: "Data") -> Protocol:
    """With those in place of its scenarios: by arm and, if that is a null, pooled."""
    accrual = next((each.accrual for each in protocol.scenarios.values()), None)
    names = ({} if protocol.superiority_margin else {"resampled_null": True}) | {"resampled": False}
    scenarios = {
        n: resampled(protocol, data, null=null, accrual=accrual) for n, null in names.items()
    }
    return protocol.replace(scenarios=scenarios)
