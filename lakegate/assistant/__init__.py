"""Tools for an assistant, served over the Model Context Protocol."""
