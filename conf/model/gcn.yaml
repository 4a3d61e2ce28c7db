defaults: [shared/graph@_here_, _self_]

name: gcn
network: convolutions
convolution: gcn
