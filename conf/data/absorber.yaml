name: absorber
path: null  # a table of measured runs; without one, runs are simulated
runs: 30  # simulated
