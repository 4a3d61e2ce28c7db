# Noisy runs of a built-in plant that the water-gas-shift equations describe only roughly.
defaults: [shared/measured@_here_, _self_]

name: aged
plant: wgs_aged
runs: 130
