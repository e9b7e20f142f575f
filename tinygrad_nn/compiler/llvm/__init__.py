"""From nests of loops to vectorised LLVM IR, and from there to machine code."""
