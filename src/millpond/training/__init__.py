"""Reducing a record to statistics, and solving them for a readout."""
