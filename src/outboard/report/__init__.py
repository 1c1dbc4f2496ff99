"""What happened in a run, for people and for trace viewers."""
