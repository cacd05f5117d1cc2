//! `devices` and `demo`.
