"""A model's spec and profile, its predictor, what was verified of it, and a request's route."""
