"""The public estimators, and the way from the user's arrays and dataframes to the engine and back."""
