"""Series: reading them, checking them, and cutting them into transitions."""
