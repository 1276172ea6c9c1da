"""What notebooks import to draw the result of `Project.inspect`."""
