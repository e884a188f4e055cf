"""Reading, writing and validating the project file, whose format docs/project-format.md describes."""
