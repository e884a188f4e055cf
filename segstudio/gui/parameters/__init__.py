"""The Parameters and Image panels."""
