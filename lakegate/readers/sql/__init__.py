"""The pieces that `.sql` files are read with. Nothing here runs a statement."""
