"""Mergeable statistics of columns, and the bins that follow from them."""
