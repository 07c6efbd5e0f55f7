"""Weighs what a host or its saved logs show. It runs on the controller, beside the compatibility table."""
