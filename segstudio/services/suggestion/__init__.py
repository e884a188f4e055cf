"""Suggested objects: what they are learned from, computing them for a project, and accepting or rejecting them."""
