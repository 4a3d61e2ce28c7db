"""The CO2 absorber: its column, networks, runs, study and report. See docs/absorber.md."""
