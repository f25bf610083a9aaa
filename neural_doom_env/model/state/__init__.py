"""What happens in a mapped world: its state in map coordinates, its dynamics and its walls."""
