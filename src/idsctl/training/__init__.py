"""Fitting a model, alone or as a committee of controllers, and cross-validating it."""
