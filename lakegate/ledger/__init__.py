"""What each table has been given, and what follows for a file that arrives."""
