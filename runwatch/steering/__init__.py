"""Acting on a run: one executor carries out every policy's signals, for every host."""
