"""What a plant is: its channels, recorded equations, controllers and faults. Also the built-in reactor."""
