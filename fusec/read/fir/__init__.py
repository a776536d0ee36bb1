"""The short form."""
