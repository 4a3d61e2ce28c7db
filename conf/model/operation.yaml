# A generator of a running plant's records. See docs/generating.md.
name: operation
job: operation
width: 64  # of the parts that see every tag
penalty: 3.0  # on the weights; it counts for less the longer the record

steps: 2000
batch_size: 256  # rows
optimizer: adam
learning_rate: 0.005
decay: true
