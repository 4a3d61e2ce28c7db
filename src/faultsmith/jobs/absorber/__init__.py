"""The jobs of the absorber: its runs, its models, their study and their predictions."""
