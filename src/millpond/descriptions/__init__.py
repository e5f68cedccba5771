"""What the user asks for. Descriptions only hold options; they are checked when a model is fitted."""
