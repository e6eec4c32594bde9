"""Readers for the logs of other tools."""
