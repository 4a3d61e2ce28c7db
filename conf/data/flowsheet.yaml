name: flowsheet
path: null  # stream tables from your own simulator; without them, samples are simulated
samples: 2000  # feasible ones of each flowsheet

# One fold is the test, the next the validation, and the rest are trained on.
folds: 5
fold: 1
split_seed: 0  # apart from seed, so that every model has the same samples and splits
few: null  # train on only this many samples of each flowsheet
unseen: []  # flowsheets that are left out of training, and alone tested on
