file: equations.json
name: tanks
rows: 100
hold: 10
inputs:
  u:
    unit: V
    range:
    - 0.4
    - 6.5
    limits:
    - 0
    - 10
outputs: {}
disturbances: {}
controllers: {}
delays: {}
faults: {}
conditions:
  outlet:
  - 0.5
  - 1.0
  pump:
  - 0.5
  - 1.0
healthy:
  outlet: 1.0
  pump: 1.0
constants:
  k_pump: 0.04925193746190098
  k_upper: 0.05888577232639607
  k_lower: 0.049765933973107496
  areas: 0.7513598185578474
  caught: 0.5691759525123531
uncertain:
  k_pump: 0.5
  k_upper: 0.5
  k_lower: 0.5
  areas: 0.3
  caught:
    spread: 0.5
    bounds:
    - 0
    - 1
conserved: []
headline: 'y'
sensors:
- 'y'
- u
regions:
  observed:
  - outlet: 1.0
    pump: 1.0
  rare:
  - outlet:
    - 0.5
    - 0.7
  collocation:
  - {}
probes:
  interpolation:
    outlet: 1.0
    pump: 1.0
  extrapolation:
    outlet:
    - 0.5
    - 0.7
hazard:
  thresholds:
    slight: 0.15
    extreme: 0.35
    disaster: 0.6
solver:
  method: rodas4
  rtol: 1.0e-05
  atol: null
  max_steps: 20000
dt: 4
time_unit: s
states:
  'y':
    unit: V
    range:
    - 3
    - 9.5
    limits:
    - 0
    - 10
    saturates: true
    noise: 0.009953455284759966
  upper:
    unit: V
    range:
    - 2
    - 9.5
    limits:
    - 0
    - 11
    saturates: true
    measured: false
table:
  columns: {}
  header: null
  sheet: null
  encoding: utf-8
  decimal: null
  dayfirst: null
  date_format: null
  timezone: null
  missing: []
  max_gap: 3
  max_megabytes: 4000
calibrated: hybrid
