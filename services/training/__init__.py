"""Training and prediction. Knows no database."""
