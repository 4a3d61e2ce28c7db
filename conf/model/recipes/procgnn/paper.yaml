width: 384
hidden: 512
layers: 5
shortcuts: false
waves: 0
dropout: 0.1
logarithmic: false
knee: 1.0
steps: 6000  # 30 epochs of 2,000 graphs
batch_size: 10  # one of each flowsheet
optimizer: adam
weight_decay: 1.0e-5
learning_rate: 1.0e-4
decay: false
