"""The report builder, shared figures and intervals."""
