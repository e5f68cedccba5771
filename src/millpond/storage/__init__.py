"""The model file: a tree of plain values and arrays, with a version and a checksum, and no code."""
