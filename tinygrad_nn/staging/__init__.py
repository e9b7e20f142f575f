"""The bridge from Tensors to the compiler."""
