"""Every use of a private API of another library, in one module for each library."""
