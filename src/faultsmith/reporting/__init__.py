"""The report builder, shared figures, intervals and paired tests."""
