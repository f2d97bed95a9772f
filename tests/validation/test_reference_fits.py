"""Each default model, by NUTS, on a published trial."""

import pytest

from tests.helpers import write_row
from tests.references import REFERENCES, assert_matches

pytestmark = pytest.mark.validation


@pytest.mark.parametrize("reference", REFERENCES, ids=lambda reference: reference.file)
def test_the_default_model_is_near_maximum_likelihood(reference):
    for arm, (gap, width) in assert_matches(reference).items():
        write_row(
            "references",
            f"{reference.file} {arm}",
            [reference.file, arm, f"{gap:.2f}", f"{width:.2f}"],
        )
