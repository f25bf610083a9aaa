"""Version 4 worlds that have networks and art for one map, in plain torch."""
