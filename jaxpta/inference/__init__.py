"""Samplers, their diagnostics, and evidence."""
