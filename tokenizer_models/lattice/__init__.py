"""Problems and their lattices."""

from tokenizer_models.lattice.lattice import Edges, Lattice
from tokenizer_models.lattice.problem import Problem

__all__ = ["Edges", "Lattice", "Problem"]
