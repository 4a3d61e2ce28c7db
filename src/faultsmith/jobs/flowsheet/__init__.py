"""The jobs of flowsheets: their samples, surrogates, study, predictions and optimisation."""
