# Tables 1 and 2 of the paper.
widths: [64, 128, 256]
memory: 0
drivers_first: false
prediction: noise
schedule: {name: linear, beta_start: 1.0e-4, beta_end: 1.0e-2, steps: 1000}
robust: 0
steps: 156000  # 6,000 epochs of 130 runs
batch_size: 5
optimizer: adam
learning_rate: 1.0e-4
decay: false
sampler: {method: ancestral, steps: 1000}
