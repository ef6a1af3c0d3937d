"""A model as methods see it: its predictor, what was verified of it, and a request's route."""
