"""Models that ship with runwatch, one folder each."""
