"""The stages that learn a pixels world."""
