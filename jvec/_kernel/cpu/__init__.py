"""Pass 4, for CPUs: a schedule into LLVM, with a vector lane for each world."""
