"""What a launch reads and writes, and whether it may be split."""
