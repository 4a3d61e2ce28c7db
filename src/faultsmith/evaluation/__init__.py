"""Statistics that users may apply to their own models."""
