"""A compiler for a subset of NumPy. It knows nothing of Tensors, gradients or networks."""
