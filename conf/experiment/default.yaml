# No overlay.
