# What every source of data shares.
collocation_runs: 40000
scored_runs: 1024  # generated at each of the process's probes

# For the diagnoser.
per_class:
  observed: 415  # of each class but disaster
  added: 2000
  validation: 200
  test: 400
