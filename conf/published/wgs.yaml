# Siddique, Aryal and Lu (2026), Tables 8, 9 and 11. Each RMSE is of one run.
replay:
  interpolation:
    cddpm: {T: 5.0, CO: 0.0368, H2O: 0.0377, H2: 0.0348}
    pgcddpm: {T: 4.0, CO: 0.0283, H2O: 0.0264, H2: 0.0267}
  extrapolation:
    cddpm: {T: 26.6, CO: 0.2643, H2O: 0.2763, H2: 0.2573}
    pgcddpm: {T: 3.67, CO: 0.0262, H2O: 0.0297, H2: 0.0227}
counts:
  gru_case1: [415, 415, 415, 0]
  gru_case2: [415, 415, 415, 415]
  gru_case3: [415, 415, 415, 415]
precision:
  gru_case1: [0.93, 0.95, 0.48, 0.00]
  gru_case2: [0.93, 0.92, 0.91, 0.94]
  gru_case3: [0.89, 0.93, 0.51, 0.67]
recall:
  gru_case1: [0.94, 0.92, 1.00, 0.00]
  gru_case2: [0.93, 0.93, 0.91, 0.92]
  gru_case3: [0.93, 0.91, 0.88, 0.21]
