"""Running circuits over time, in open or closed loop."""
