"""What a run did, and why: closing lines, a progress bar, a page and a trace."""
