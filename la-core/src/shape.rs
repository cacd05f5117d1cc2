//! The size of a batch of vectors.

/// How many lanes a vector has, and how long each is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Shape {
    /// The elements in each lane.
    pub len: usize,
    /// The number of lanes.
    pub lanes: usize,
}
