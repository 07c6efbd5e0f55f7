"""Code that runs inside hosts, on their own Python. It imports only the standard library and cards.models."""
