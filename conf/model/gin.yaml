defaults: [gcn, _self_]

name: gin
convolution: gin
