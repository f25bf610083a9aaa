"""What a script adds to a step. It compiles apart, and only when a script is played."""
