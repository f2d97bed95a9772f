"""A protocol's hypotheses, and the multiple test that `decisions.multiplicity` carries out."""
