"""Compiled kernels over tree ensembles, shared by the methods that read trees."""
