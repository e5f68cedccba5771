"""Forecasting dated tables. docs/tables.md describes the method."""
