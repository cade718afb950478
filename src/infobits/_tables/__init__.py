"""Tables: read, type and bin the columns, count, and report.

Every pass over the rows fills summaries that merge, so frames, files and clusters share one path.
"""
