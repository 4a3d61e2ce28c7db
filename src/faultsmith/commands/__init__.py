"""A module for each command: settings in, a capability called, files out."""
