"""Suggested objects: those that the image shows, the jobs that compute them, and their bar."""
