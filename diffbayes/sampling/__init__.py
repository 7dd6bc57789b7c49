"""From a likelihood and a prior to checked posterior draws."""
