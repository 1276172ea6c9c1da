"""How results look to people, in a terminal, a notebook or as JSON. Only the doors and Dagster use it."""
