"""The compiler layer: traces Python functions to LLVM vector code, and caches the result."""
