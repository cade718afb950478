"""Render results as terminal tables, HTML and plots, escaping user text in each."""
