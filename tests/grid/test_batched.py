"""The grid's figures are those of `analyze`."""

import numpy as np
import pytest

import adaptrial as at
from tests.grid.batched import intervals, protocol_for
from tests.grid.populations import POPULATIONS, Cell, frame

METHODS = ("concurrent_ipw", "aipw", "posterior")


@pytest.mark.parametrize("population", POPULATIONS, ids=lambda each: each.name)
def test_a_batch_gives_what_analyze_gives(population):
    cell = Cell(population, 2, 100, "1:3")
    columns = cell.draw(3)
    protocol = protocol_for(cell)
    approximation = None if protocol.model.is_conjugate else "laplace"
    table = at.analyze(
        protocol, frame(columns, 2), methods=["primary", *METHODS], approximation=approximation
    ).estimates.set_index(["method", "scale"])[["estimate", "lower", "upper", "valid"]]
    table = table.sort_index(kind="stable").astype(float)
    for key, figures in intervals(cell, columns, METHODS):
        assert table.loc[[key]].to_numpy() == pytest.approx(np.array(figures)[..., 2].T, rel=1e-4)
    for scale in ("mean", protocol.scale):
        primary, concurrent = (table.loc[[(each, scale)]] for each in ("primary", METHODS[0]))
        assert primary.to_numpy() == pytest.approx(concurrent.to_numpy())
