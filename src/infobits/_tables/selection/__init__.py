"""Forward feature selection."""
