"""Any diffusion's curves and what follows from them, whether it is known or drawn."""
