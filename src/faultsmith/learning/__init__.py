"""What all trained models share: the optimiser and the base LightningModule."""
