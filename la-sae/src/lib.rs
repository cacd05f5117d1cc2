//! Sparse dictionaries of manylane, generic over the backend.
