"""From descriptions to networks: all random draws happen here."""
