"""Fit the numbers behind steering, on the validation suites alone."""
