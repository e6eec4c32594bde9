"""Problems, optimizers and runs to learn from."""
