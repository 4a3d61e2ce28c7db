collocation_weight: 0
sampler: {physics: false}
