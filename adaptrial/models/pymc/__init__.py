"""NUTS through PyMC and nutpie. No other package imports them, or ArviZ."""

import warnings

with warnings.catch_warnings():
    # ArviZ announces its next version on import, which is no concern of a trial's.
    warnings.filterwarnings("ignore", category=FutureWarning, module="arviz")
    import arviz  # noqa: F401
