"""What a fit holds: its draws, its two verdicts, its scores and its file."""
