"""Input validation, tiling and kernel dispatch for the measures."""
