"""Finding vocabularies and bounds on the arrays: BPE, the sweep, rounding and local search."""
