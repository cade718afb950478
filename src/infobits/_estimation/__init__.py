"""The one estimation layer, shared by `estimate`, the table analyses and `sklearn`."""
