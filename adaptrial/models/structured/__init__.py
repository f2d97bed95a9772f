"""Models in which the arms are tied together: by dose, by later stages, or by covariates."""
