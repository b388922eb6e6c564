"""What draws the data, and the random streams that it draws from."""
