generated_steps: 10000
examples: 2000
