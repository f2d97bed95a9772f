"""Setting the assignments that another system reports against what the ledger issued to it."""

from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np

from adaptrial.conduct.commands.imports import Import, Mismatch
from adaptrial.conduct.outside.assignments import Reported
from adaptrial.conduct.outside.closures import Closures
from adaptrial.conduct.outside.lists import listed_arms
from adaptrial.conduct.outside.slots import Stratum
from adaptrial.conduct.outside.versions import Versions
from adaptrial.conduct.storage.issues import assignment_order
from adaptrial.conduct.storage.records import OutsideAssignment, Participant
from adaptrial.conduct.storage.view import InMemoryView

CLOSED_ARM = "closed arm"
_Settled = dict[tuple[int, int | None], list[Participant]]  # by version and stratum


def reconcile(ledger: InMemoryView, new: list[Reported]) -> tuple[list[Import], list[Mismatch]]:
    """The entries for assignments that are new or have changed, in their real order.

    What was settled for anyone else stands.
    """
    settled, versions = _settled(ledger, new), Versions(ledger)
    versions.place([each for each in new if not each.version])
    _check_lists(ledger, versions, settled, new)
    new = sorted(new, key=lambda each: each.order)
    _check_numbers(ledger, settled, new)
    _check_trial(ledger, new)
    mismatches = [mismatch for each in new for mismatch in each.mismatches]
    mismatches += _newly_implausible(ledger, settled, new)
    return [_entry(ledger, each) for each in new], mismatches


def _settled(ledger: InMemoryView, new: list[Reported]) -> _Settled:
    found, changed = _Settled(), {each.held.identity for each in new if each.held}
    for each in ledger.participants.values():
        if (own := each.outside) and each.identity not in changed:
            found.setdefault((own.version, own.stratum), []).append(each)
    return found


def _check_lists(
    ledger: InMemoryView, versions: Versions, settled: _Settled, new: list[Reported]
) -> None:
    """Only the strata that the new ones concern are drawn again."""
    arms, strata = ledger.state.design.arms, dict[tuple[int, int], Stratum]()

    def stratum(version: int, index: int) -> Stratum:
        if (version, index) not in strata:
            listed = listed_arms(ledger, ledger.issues[version], index)
            own = [Reported.of(each, arms) for each in settled.get((version, index), ())]
            strata[version, index] = Stratum(arms, listed, own)
        return strata[version, index]

    for each in new:
        if each.stratum:
            stratum(each.version, each.stratum).new.append(each)
    for (version, _), own in sorted(strata.items()):
        before = own.new and versions.in_use(own.new[0], versions.starts[version] - 1e-9)
        if before and before < version and (index := versions.stratum_of(own.new[0], before)):
            for each in own.hand_back(earlier := stratum(before, index)):
                each.version, each.stratum = before, index
                versions.flag_outdated(each, version)
            earlier.find_slots()
        own.find_slots()
    for own in strata.values():
        own.check()


def _check_numbers(ledger: InMemoryView, settled: _Settled, new: list[Reported]) -> None:
    """Those that the other system made up, as it had only probabilities."""
    numbered = [each for each in new if each.number and not ledger.issues[each.version].listed]
    earlier = sorted(chain(*settled.values()), key=assignment_order) if numbered else []
    owners = {each.outside.number: each.name for each in earlier if each.outside}
    for each in numbered:
        if (owner := owners.setdefault(each.number, each.name)) != each.name:
            each.flag("number used twice", f"{each.number} was {owner}'s")


def _check_trial(ledger: InMemoryView, new: list[Reported]) -> None:
    design, count, closures = ledger.state.design, ledger.counts.randomized, Closures(ledger)
    ended, closed = closures.of_enrollment(), list(map(closures.of_arm, range(len(design.arms))))
    retired = {version: closures.of_version(issue) for version, issue in ledger.issues.items()}
    for each in new:
        issue, arm = ledger.issues[each.version], design.arms[each.arm]
        if not any(issue.allocation[each.arm : each.arm + 1]):
            detail = f"{arm} has probability 0 in version {each.version}, so this has no weight"
            each.flag(CLOSED_ARM, detail)
        elif closed[each.arm] <= each.day < ended and not each.held:
            each.flag(CLOSED_ARM, f"Dated {each.time}, after {arm} had closed")
        if each.held:
            continue
        if each.day >= ended:
            each.flag("after the end", f"Dated {each.time}, after enrollment had ended")
        elif each.day >= retired[each.version]:
            detail = f"Dated {each.time}, after version {each.version} had been retired"
            each.flag("after the end", detail)
        if (count := count + 1) > design.size:
            each.flag("beyond the size", "The trial was full")


def _newly_implausible(
    ledger: InMemoryView, settled: _Settled, new: list[Reported]
) -> list[Mismatch]:
    """Among those with no list. A version that has nobody new is as plausible as it was."""
    arms, issues = ledger.state.design.arms, ledger.issues
    if not (drawn := [each for each in new if not issues[each.version].listed]):
        return []
    groups = (own for (version, _), own in settled.items() if not issues[version].listed)
    earlier = [Reported.of(each, arms) for each in chain(*groups)]
    versions = {each.version for each in drawn}
    known, found = (_implausible(ledger, each, versions) for each in (earlier, earlier + drawn))
    return [found[key] for key in found if key not in known]


def _implausible(
    ledger: InMemoryView, drawn: list[Reported], versions: Collection[int]
) -> dict[tuple[int, int], Mismatch]:
    """By arm, in each of those versions. Version 0 is everyone together."""
    from adaptrial.analysis.replay.protocol_deviations import departs_from  # it loads Numba

    arms, found = ledger.state.design.arms, {}
    offered = {v: each.allocation for v, each in ledger.issues.items() if not each.listed}
    drawn = sorted(drawn, key=lambda each: each.order)
    assigned, version = (np.array([getattr(e, name) for e in drawn]) for name in ("arm", "version"))
    by_version = np.zeros((len(ledger.issues) + 1, len(arms)))
    for own, allocation in offered.items():
        by_version[own, : len(allocation)] = allocation
    for own, rows in _subsets(version, versions):
        for arm, name in enumerate(arms):
            on_arm, expected = assigned[rows] == arm, by_version[version[rows], arm]
            if departs_from(on_arm, expected, len(arms) * (len(offered) + 1)):
                scope = f"Under version {own}" if own else "In all"
                detail = f"{scope}, {name} got {on_arm.sum():,} of {len(on_arm):,}"
                detail += f", and {expected.sum():,.0f} were expected"
                found[own, arm] = Mismatch(None, "implausible counts", detail)
    return found


def _subsets(version: np.ndarray, wanted: Collection[int]) -> Iterator[tuple[int, np.ndarray]]:
    present = np.unique(version).tolist()
    yield from ((own, version == own) for own in present if own in wanted)
    if len(present) > 1:
        yield 0, version > 0


def _entry(ledger: InMemoryView, each: Reported) -> Import:
    kinds = dict.fromkeys([*each.accepted, *(mismatch.kind for mismatch in each.mismatches)])
    assignment = OutsideAssignment(
        version=each.version,
        since=ledger.issues[each.version].since,
        time=each.time,
        levels=each.levels,
        stratum=each.stratum,
        slot=each.slot,
        number=each.number,
        stated_version=each.stated_version,
        mismatches=list(kinds) or None,
    )
    return Import(each.name, ledger.state.design.arms[each.arm], assignment, each.values)
