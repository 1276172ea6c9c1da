"""What loads need when nobody watches: what has arrived, what a table holds, and whom to tell."""
