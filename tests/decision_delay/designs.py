"""Small designs whose decisions take effect some time after their data cuts."""

import adaptrial as at
from tests.helpers import protocol, with_control

BINARY = at.Binary(better="higher", unit="months")
NORMAL = at.Normal(better="higher", sd=1, unit="months")
SURVIVAL = at.TimeToEvent(better="longer", unit="months", model="exponential")
POCOCK = {"spending": "pocock", "alpha": 0.025}
POSTERIOR = {"superiority": 0.95, "futility": 0.7, "on_superiority": "graduate"}


def design(schedule, outcome=BINARY, arms="AB", looks=(30, 60, 120), **parts):
    """`schedule` has the fields beside its looks."""
    arms = with_control(arms) if isinstance(arms, str) else arms
    return protocol(arms, outcome=outcome, schedule=at.Schedule(looks, **schedule), **parts)
