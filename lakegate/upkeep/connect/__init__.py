"""What another engine needs to reach a project's tables."""
