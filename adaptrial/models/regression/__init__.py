"""Models that have no closed-form posterior: their densities, and the approximations to them."""
