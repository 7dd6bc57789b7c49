"""What is computed from a known diffusion or from posterior draws."""
