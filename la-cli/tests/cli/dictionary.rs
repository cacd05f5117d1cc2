//! `route`, `train`, `eval` and `export`.
