"""What fits are made from: the code that they reach, and the files that they read."""
