"""What people look at: pages, tables, plots, films, cards and the window."""
