"""What a load leaves beside bronze for people and other tools to read."""
