"""Compiled code. Kernels check no bounds: callers pass only what they have validated."""
