"""From raw data to a network's inputs, and from its outputs to predictions.

Training, prediction and the Python export all run this package. The export copies it, with the readers and the few
schemas that it imports. Its state is fitted in `services.datasets.fitting`, and stored as JSON.
"""
