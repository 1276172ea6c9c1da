"""The pieces that a kdb+ splayed table is read with. What is wrong with a file raises ValueError."""
