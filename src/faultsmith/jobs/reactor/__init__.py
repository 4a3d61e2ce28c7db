"""The jobs of a reactor, or any process with equations in time: generators, diagnosers and their study."""
