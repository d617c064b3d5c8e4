"""Layer specs, by family. `blocks` joins them, with the activations, into `Layer` and `Network`."""
