seed: 0
data:
  name: absorber
  path: null
  runs: 8
table:
  columns: {}
  header: null
  sheet: null
  encoding: utf-8
  decimal: null
  dayfirst: null
  date_format: null
  missing: []
  max_gap: 3
  max_megabytes: 500
process:
  name: absorber
  family: absorber
  times:
  - 4
  - 8
  - 12
  - 16
  constants:
    height: 0.425
    section: 0.002027
    gas_flow: 2.2
    liquid_flow: 0.7
    P: 101325.0
    C: 55500.0
    m: 1633.91
    b: 2
    D_CO2: 1.7998e-09
    D_NaOH: 2.13e-09
    kg: 3.2574e-05
    kl: 0.03175
  uncertain:
    kg: 1.0
    kl: 1.0
  synthetic:
    constants:
      kg: 3.0e-05
      kl: 0.055
      stock: 0.25
      tau_in: 0.5
      tau_out: 1.0
    stock_flow:
    - 0.0
    - 0.2
    CO2_flow:
    - 0.1
    - 0.3
    NaOH_noise: 2.5e-05
    CO2_noise: 0.12
trainer:
  accelerator: auto
  devices: 1
  precision: 32-true
  max_steps: null
  val_check_interval: 2
  log_every_n_steps: 2
  gradient_clip_val: 1.0
logger:
  name: csv
sampler:
  method: null
  steps: null
  physics: null
  tolerance: 0.001
cache: outputs/cache
model:
  job: absorber.job.AbsorberJob
  optimizer: adam
  weight_decay: 0
  decay: true
  ensemble:
    resampling: bag
    members: 3
    folds: 5
    repeats: 100
    split_seed: 42
  name: node
  network: guided.SteadyStateGuided
  uncoupled: true
  width: 14
  layers: 2
  latent: 9
  physics_weight: 0.5
  collocation_weight: 10.0
  collocation_batch: 100
  steps: 12
  learning_rate: 0.03
generator: null
pretrained: null
checkpoint: null
experiment: {}
