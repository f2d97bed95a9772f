"""Multiple imputation of missing outcomes, as a sensitivity analysis."""
