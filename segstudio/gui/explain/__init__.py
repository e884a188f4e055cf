"""The Explain panel, whose pages show how a method produced its regions."""
