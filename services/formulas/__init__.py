"""The math of each kind of spec, shared by the calculators and the trainer."""
