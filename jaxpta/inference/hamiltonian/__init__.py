"""Gradient samplers for a smooth density of some tens of parameters, and its integral."""
