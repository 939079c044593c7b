"""Vector code for the processor at hand, generated with LLVM for each layout of weights."""
