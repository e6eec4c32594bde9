"""How populations become the numbers that models read."""
