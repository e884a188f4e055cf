"""Small neural networks: layers, backpropagation and the optimiser."""
