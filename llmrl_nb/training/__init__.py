"""What `rl.train` adds to the plain loop of `learning/`, with one file for each addition."""
