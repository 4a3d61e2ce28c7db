"""Watch a running plant: residuals, fault effects, alarms, names and events. See docs/monitoring.md."""
