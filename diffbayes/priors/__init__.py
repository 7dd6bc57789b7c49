"""Priors on log σ⁻² and log μ."""
