"""The stored container format: frames and records."""
