"""LLVM's IR for one step, at any vector width. The targets put their loops around it."""
