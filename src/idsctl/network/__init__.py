"""The simulated field, subnet formation, controllers and routes."""
