"""Fast, self-tuning echo state networks."""
