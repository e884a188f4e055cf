"""The registry of methods, and compiling their kernels ahead of use."""
