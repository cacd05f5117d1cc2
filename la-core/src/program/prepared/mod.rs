//! Maps and reductions that are traced once and run many times.

mod map;
mod operand;
mod reduction;

pub use map::{ElementMap, LaneMap};
pub use operand::{Argument, MapOperand, Site};
pub use reduction::Reduction;

/// The most inputs, outputs or results. A GPU takes fewer.
const MAX_OPERANDS: usize = 1 << 16;
