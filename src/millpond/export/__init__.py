"""Writing a fitted model as one C99 source file, its header, and test vectors."""
