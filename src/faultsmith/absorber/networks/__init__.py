"""Models of the absorber. Every one is many models side by side: the folds, seeds or members of a bag."""
