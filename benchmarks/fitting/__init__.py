"""How true and how quick `fit` is."""
