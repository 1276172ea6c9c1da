"""Write modes. Each is one module with a `WriteMode`, and one line in `register.py`."""
