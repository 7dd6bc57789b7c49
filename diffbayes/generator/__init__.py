"""Transition densities of a diffusion whose curves are known."""
