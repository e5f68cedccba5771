"""Threads, memory and progress: what long work needs from the machine and owes the user."""
