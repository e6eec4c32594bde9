"""Logs of other tools, read piece by piece.

bytes -> text.Lines -> layout.Scout -> a table or records -> Rows -> grouping -> a Batch
"""
