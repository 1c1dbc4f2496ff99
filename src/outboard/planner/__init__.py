"""Models of compute, links and energy, and the choice that they make."""
