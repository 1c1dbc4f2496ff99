"""`auto` and `energy`: what the planner is told, and how its plans are carried out."""
