"""What a game is: its config, WADs, maps and engine. Only the engine imports vizdoom."""
