"""Servers that files are only read from: SFTP and Azure."""
