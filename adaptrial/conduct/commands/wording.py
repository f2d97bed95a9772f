"""Phrases that several kinds of entry share."""

from collections.abc import Iterable

from adaptrial.conduct.storage.records import LedgerState, Value, Values


def spelled(values: Values) -> str:
    def text(value: Value) -> str:
        if value is None:
            return "empty"
        return f"{value:.15g}" if isinstance(value, float) else str(value)

    return ", ".join(f"{name} {text(value)}" for name, value in values.items())


def by_arm(arms: Iterable[str], probabilities: Iterable[float]) -> str:
    pairs = zip(arms, probabilities, strict=True)
    return ", ".join(f"{arm} {probability:.6g}" for arm, probability in pairs)


def protocol_version(state: LedgerState) -> str:
    return f"protocol version {state.design.version}, fingerprint {state.design.fingerprint}"


def with_outside_task(schedule: str, state: LedgerState) -> str:
    """With anything that is to be done for another system that randomizes."""
    if state.outside is None or not state.outside.is_outdated:
        return schedule
    return f"{schedule} {outside_task(state)}"


def outside_task(state: LedgerState) -> str:
    if not state.is_enrolling:
        return "Stop randomization in the other system."
    if state.outside and state.outside.is_list:
        return "Issue a new list to the other system: adaptrial trial list"
    return "Issue new probabilities to the other system: adaptrial trial allocation"
