"""Work on grids of any size, a tile at a time. No result depends on the tiles' size, or on who works on which."""
