"""One module a format. A reader turns a local file into chunks; it types nothing that the file leaves untyped."""
