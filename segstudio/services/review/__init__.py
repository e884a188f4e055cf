"""Reviewing a whole project: an index of its objects, their likely mistakes, and edits across images."""
