"""A user's function, run inside a PyMC model."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pymc as pm
import pytensor.tensor as pt

from adaptrial.base.arrays import Floats
from adaptrial.base.errors import ProtocolError
from adaptrial.base.prose import key
from adaptrial.models.model import Model
from adaptrial.models.pymc.compiler import LOCK, compiled
from adaptrial.models.rows import Rows


@dataclass(frozen=True)
class ModelData:
    """What the function is given. Arrays are PyMC data, with an entry for each known outcome."""

    arms: tuple[str, ...]
    arm: Any  # places in `arms`
    outcome: Any
    exposure: Any
    covariates: Mapping[str, Any]  # numbers, or places in `levels`
    levels: Mapping[str, tuple[str, ...]]

    @property
    def event(self) -> Any:
        return self.outcome

    @property
    def time(self) -> Any:
        return self.exposure


class UserTranslation:
    def __init__(self, model: Model, rows: Rows) -> None:
        self.model, self.user, rows = model, model.outcome.pymc_model, model.regressors(rows)
        self.seen = rows.weight[0] > 0
        self.data = {
            "arm": rows.arm[0].astype("int32"),
            "outcome": rows.outcome[0],
            "exposure": rows.exposure[0],
        }
        self.levels: dict[str, tuple[str, ...]] = {}
        for values, (name, levels) in zip(rows.covariates[0], rows.variables, strict=True):
            if np.isnan(values[self.seen]).any():
                problem = (
                    f"{name} is missing for some participants. Fill it in for {self.user.name}."
                )
                raise ProtocolError("outcome.pymc_model", problem)
            if levels is not None:  # only those seen so far, or later data would change this look
                present = sorted(
                    np.unique(values[self.seen]).astype(int), key=lambda i: key(levels[i])
                )
                self.levels[name], places = (
                    tuple(key(levels[i]) for i in present),
                    np.zeros(len(levels), "int32"),
                )
                places[present] = np.arange(len(present))
                values = places[np.nan_to_num(values).astype(int)]
            self.data[f"covariate {name}"] = values
        self.data = {name: values[self.seen] for name, values in self.data.items()}

    def compiled(self) -> Any:
        # Compiling fixes the parameters' shapes, which may follow the data's unless they are
        # stated.
        stated = all(None not in variable.type.shape for variable in self.pymc_model.free_RVs)
        shapes = tuple(self.levels.items()), None if stated else len(self.data["arm"])
        identity = self.user.sha256, self.model.names, tuple(self.data), shapes
        return compiled(identity, lambda: self.pymc_model, self.data)

    @cached_property
    def pymc_model(self) -> pm.Model:
        names = self.model.names
        with LOCK, pm.Model() as model:
            shared = {name: pm.Data(name, values) for name, values in self.data.items()}
            # A number that the function took out of the data would be compiled in, and be stale at
            # the next look. While it runs, then, there are none to take.
            for name, values in self.data.items():
                if values.dtype.kind == "f":
                    shared[name].set_value(values * np.nan)
            covariates = {
                name.removeprefix("covariate "): x for name, x in list(shared.items())[3:]
            }
            means = self.user.function(
                ModelData(
                    names,
                    shared["arm"],
                    shared["outcome"],
                    shared["exposure"],
                    covariates,
                    self.levels,
                )
            )
            if not isinstance(means, pt.TensorVariable) or means.type.shape not in (
                (len(names),),
                (None,),
            ):
                problem = (
                    f"{self.user.name} must return a PyTensor vector of {len(names)} means, in "
                    "the order of data.arms."
                )
                raise ProtocolError("outcome.pymc_model", problem)
            pm.Deterministic("arm_mean", pt.specify_shape(means, len(names)))
            pm.set_data(self.data)
        return model

    def means(self, posterior: Any) -> Floats:
        means, (low, high) = posterior["arm_mean"].values, self.model.outcome.bounds
        if not ((means >= low) & (means <= high)).all():
            problem = (
                f"{self.user.name} returned values outside {low:g} to {high:g}. Return each arm's "
                f"{self.model.outcome.quantity} itself, and not its log or log odds."
            )
            raise ProtocolError("outcome.pymc_model", problem)
        return means

    def replicates(self, trace: Any, count: int, seed: int) -> Floats | None:
        """New outcomes as (draws, outcomes): from the prior if `trace` is None.

        None unless the model has one observed variable, which is the outcome.
        """
        observed = self.pymc_model.observed_RVs
        if len(observed) != 1 or self.model.outcome.in_calendar or self.pymc_model.potentials:
            return None
        with LOCK, self.pymc_model:
            if trace is None:
                return pm.draw(observed[0], draws=count, random_seed=seed)
            posterior = trace.posterior
            some = posterior.isel(draw=slice(count // posterior.sizes["chain"]))
            some = some.to_dataset() if hasattr(some, "to_dataset") else some
            drawn = pm.sample_posterior_predictive(
                some, random_seed=seed, progressbar=False, return_inferencedata=False
            )
        return drawn[observed[0].name].reshape(-1, len(self.data["arm"]))
