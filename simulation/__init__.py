"""The real engine, run against simulated members and links in simulated time."""
