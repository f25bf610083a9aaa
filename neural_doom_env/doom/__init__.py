"""The real game: its engine, WADs and configs. Nothing else imports vizdoom."""
