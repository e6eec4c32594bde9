"""Everything that people look at: summaries, the live display, plots and pages."""
