"""Distribution specifications and special functions."""
