"""The checks that staged rows pass before any table is committed."""
