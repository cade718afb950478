"""The information that each column of a table has about a target."""
