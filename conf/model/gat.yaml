defaults: [gcn, _self_]

name: gat
convolution: gat
