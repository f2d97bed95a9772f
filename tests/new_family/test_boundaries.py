"""What keeps a family to one file: no other module knows which family a protocol has."""

import ast
import inspect

import pytest

import adaptrial as at
from adaptrial.models import OUTCOMES
from tests.helpers import ROOT

PACKAGE = ROOT / "adaptrial"
# The families themselves, their list, and the designs that the self-test and the examples state.
MAY_NAME = ("models/families/", "models/__init__.py", "qualification/", "api/ecmo.py")
MAY_READ_TAGS = ("protocol/features.py",)  # for the headings of the manual's matrix
NAMING_ATTRIBUTES = {"axis", "effect_axis", "level_scale", "link", "quantity", "regression"}
# Each chooses a part of its own for the two kinds of follow-up, or lacks one of the two.
MAY_ASK_IF_FOLLOW_UP_ACCRUES = {
    "analysis/replay/endpoint_cuts.py",
    "analysis/replay/outcome_order.py",
    "conduct/audit/dating.py",
    "conduct/committee/cut_rules.py",
    "data/columns/timing.py",
    "data/follow_up.py",
    "data/participants.py",
    "design/theory/information.py",
    "engine/estimation/further_endpoints.py",
    "engine/estimation/realized_schedule.py",
    "engine/projection/information.py",
    "engine/sampling/calendar_time.py",
    "models/pymc/user.py",
    "protocol/combination.py",
    "protocol/endpoints/endpoint.py",
    "protocol/features.py",
    "protocol/multiplicity/checks.py",
    "protocol/scenarios/joint_truth.py",
}


@pytest.fixture(scope="module")
def sources():
    paths = sorted(PACKAGE.rglob("*.py"))
    return {path.relative_to(PACKAGE).as_posix(): path.read_text("utf-8") for path in paths}


def ways_of_naming(source, attributes=NAMING_ATTRIBUTES | {"tag"}):
    """Imports of a family, and tests of an attribute that would stand for its type."""
    classes = {family.__name__ for family in OUTCOMES}
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.ImportFrom) and (node.module or "").startswith("adaptrial"):
            if ".families" in node.module or classes & {alias.name for alias in node.names}:
                yield ast.unparse(node)
        elif isinstance(node, ast.Attribute) and node.attr in classes:
            if ast.unparse(node.value) in ("at", "adaptrial", "models", "adaptrial.models"):
                yield ast.unparse(node)
        elif isinstance(node, ast.Compare) and isinstance(node.left, ast.Attribute):
            is_of_family = ast.unparse(node.left.value).endswith(("outcome", "family"))
            is_literal = any(isinstance(getattr(each, "value", 0), str) for each in ast.walk(node))
            if is_of_family and node.left.attr in attributes and is_literal:
                yield ast.unparse(node)


@pytest.mark.parametrize(
    "source",
    [
        "from adaptrial.models import Ordinal",
        "from adaptrial.models.families.rates import RateOutcome",
        "isinstance(outcome, at.Binary)",
        "protocol.outcome.axis in ('log_rate', 'log_hazard')",
        "family.tag == ('type', 'count')",
    ],
)
def test_the_search_finds_each_way_of_naming_a_family(source):
    assert list(ways_of_naming(source))


def test_no_other_module_names_a_family(sources):
    found = []
    for name, source in sources.items():
        if name in MAY_READ_TAGS:
            found += [(name, each) for each in ways_of_naming(source, NAMING_ATTRIBUTES)]
        elif not name.startswith(MAY_NAME):
            found += [(name, each) for each in ways_of_naming(source)]
    assert not found


def test_few_modules_ask_which_kind_of_follow_up_there_is(sources):
    asking = {name for name, source in sources.items() if ".accrues" in source}
    assert asking == MAY_ASK_IF_FOLLOW_UP_ACCRUES


def test_no_two_families_give_a_scenario_field_two_meanings():
    fields = {field for family in OUTCOMES for field in family.own_scenario_fields}
    names = [*inspect.signature(at.Scenario).parameters, *(field.name for field in fields)]
    assert len(names) == len(set(names))
