"""What a flowsheet is: its units, streams and balances."""
