//! `arrow` and `solve`.
