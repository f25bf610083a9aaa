"""A world that learns from frames, actions and rewards alone, as GameNGen does."""
