//! What lies between the bytecode and the machine: operations on single vectors, which still name
//! places in memory and no registers.

use std::ops::Range;

use la_core::ScalarKind;
use la_core::program::ir::{ArrayId, Op};

/// The home of one vector.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Place {
    /// A byte offset in the tile.
    Row(u32),
    /// A position among the frame's constants.
    Constant(u32),
    /// A position among its temporaries, which follow them.
    Temporary(u32),
}

/// A vector of the frame, with one value in all its 64-bit words.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Constant {
    Bits(u64),
    /// The number of elements in a worker's slice.
    Length(ArrayId),
    AddressOfNan,
    /// The address of memory that idle slots may load from and store to.
    AddressOfSink,
}

/// The predicates of `vcmppd`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Predicate {
    Equal = 0x00,
    Unordered = 0x03,
    NotEqual = 0x04,
    Less = 0x11,
    LessEqual = 0x12,
}

/// An operation on the vectors `a`, `b` and `c`. Integers have 64 bits unless it names a size.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum VectorOp {
    Move,
    Add(ScalarKind),
    Sub(ScalarKind),
    Mul(ScalarKind),
    Div(ScalarKind),
    Sqrt(ScalarKind),
    Floor(ScalarKind),
    /// `a` if `a < b`, and else `b`.
    Min(ScalarKind),
    /// `a` if `a > b`, and else `b`.
    Max(ScalarKind),
    Compare(ScalarKind, Predicate),
    /// `±a·b ± c`, rounded once.
    MulAdd {
        scalar: ScalarKind,
        negates_product: bool,
        negates_term: bool,
    },
    And,
    /// `!a & b`
    AndNot,
    Or,
    Xor,
    /// `b` where the mask `a` holds, and else `c`.
    Blend,
    /// On integers of the size of this scalar.
    IntAdd(ScalarKind),
    IntSub(ScalarKind),
    ShiftLeft(ScalarKind, u8),
    ShiftRight(ScalarKind, u8),
    /// The product of the low 32 bits of each.
    MulLow,
    IntGreater,
    IntEqual,
    /// Within each 16 bytes, the lower or the upper reals of `a` and `b` in turn.
    InterleaveLow(ScalarKind),
    InterleaveHigh(ScalarKind),
    /// The upper half of `a`, as the lower half.
    UpperHalf,
    /// The lower halves of `a` and of `b`.
    Join,
    /// The lower half of `a`, from 32 to 64 bits a slot.
    WidenReal,
    WidenMask,
    /// The reverse.
    NarrowReal,
    NarrowMask,
}

impl VectorOp {
    pub fn arity(self) -> usize {
        use VectorOp::*;
        match self {
            Move | Sqrt(_) | Floor(_) | ShiftLeft(..) | ShiftRight(..) => 1,
            UpperHalf | WidenReal | WidenMask | NarrowReal | NarrowMask => 1,
            MulAdd { .. } | Blend => 3,
            _ => 2,
        }
    }

    pub fn commutes(self) -> bool {
        use VectorOp::*;
        matches!(self, Add(_) | Mul(_) | And | Or | Xor | IntAdd(_) | MulLow | IntEqual)
    }

    /// Whether its instruction can take the operand at this position from memory. It takes at most one so.
    pub fn reads_memory_at(self, position: usize) -> bool {
        use VectorOp::*;
        match self {
            ShiftLeft(..) | ShiftRight(..) | UpperHalf | NarrowMask => false,
            MulAdd { .. } => true,
            Blend => position == 1,
            _ => self.commutes() || position + 1 == self.arity(),
        }
    }
}

/// What a vector's slots take from memory.
#[derive(Clone, Copy, Debug)]
pub(super) enum Piece {
    /// Each its own real.
    Element,
    /// Each 16 bytes of the vector come whole from the address of the slot that has this position in them.
    Whole { slot: usize },
}

#[derive(Clone, Debug)]
pub(super) struct Addresses {
    /// An address for each slot of a vector of reals, which fill one vector or two.
    pub places: Vec<Place>,
    /// Bytes to add to each.
    pub offset: usize,
    pub piece: Piece,
}

/// A point in the code: the position of an instruction in the bytecode, or a number past them all.
pub(super) type Label = usize;

/// A row of scratch, as a byte offset in the tile.
#[derive(Clone, Copy, Debug)]
pub(super) enum ScratchRow {
    Fixed(u32),
    /// An offset from the row that the last [`Step::Locate`] found.
    Located(u32),
}

/// A *scalar* is a uniform value, which lies in the first 8 bytes of its row and never in a vector register.
#[derive(Clone, Debug)]
pub(super) enum Step {
    Vector {
        op: VectorOp,
        to: Place,
        from: [Place; 3],
    },
    /// An operation on scalars, or a copy.
    Scalar {
        op: Option<Op>,
        to: Place,
        from: [Place; 3],
    },
    Broadcast {
        to: Place,
        scalar: Place,
    },
    Gather {
        to: Place,
        addresses: Addresses,
    },
    Scatter {
        value: Place,
        addresses: Addresses,
    },
    /// Sets the fault flags where a mask holds. Those never enter a register.
    NoteFault {
        mask: Place,
        faulted: Place,
    },
    /// Finds the row of scratch at a scalar index. If that is out of range, it faults the slots of `mask`,
    /// and finds a row of NaN instead.
    Locate {
        index: Place,
        len: usize,
        first_row: u32,
        mask: Vec<Place>,
    },
    LoadScratch {
        to: Place,
        row: ScratchRow,
    },
    StoreScratch {
        value: Place,
        row: ScratchRow,
    },
    Interpret {
        instructions: Range<usize>,
        reads: Vec<Place>,
        writes: Vec<Place>,
    },
    Label(Label),
    Jump(Label),
    JumpIfNone {
        mask: Place,
        label: Label,
    },
    JumpUnless {
        scalar: Place,
        label: Label,
    },
}

impl Step {
    /// The vectors that it reads.
    pub fn reads(&self) -> impl Iterator<Item = Place> {
        let (first, rest): (Option<Place>, &[Place]) = match self {
            Self::Vector { op, from, .. } => (None, &from[..op.arity()]),
            Self::Scatter { value, addresses } => (Some(*value), &addresses.places),
            Self::Gather { addresses, .. } => (None, &addresses.places),
            Self::Locate { mask: all, .. } | Self::Interpret { reads: all, .. } => (None, all),
            Self::NoteFault { mask: one, .. }
            | Self::JumpIfNone { mask: one, .. }
            | Self::StoreScratch { value: one, .. } => (Some(*one), &[]),
            _ => (None, &[]),
        };
        first.into_iter().chain(rest.iter().copied())
    }

    /// The places that it writes, once it has read all that it reads.
    pub fn writes(&self) -> &[Place] {
        match self {
            Self::Vector { to, .. }
            | Self::Scalar { to, .. }
            | Self::Broadcast { to, .. }
            | Self::Gather { to, .. }
            | Self::LoadScratch { to, .. } => std::slice::from_ref(to),
            Self::Interpret { writes, .. } => writes,
            _ => &[],
        }
    }

    /// Whether control can leave or arrive here.
    pub fn is_boundary(&self) -> bool {
        use Step::*;
        matches!(self, Label(_) | Jump(_) | JumpIfNone { .. } | JumpUnless { .. } | Interpret { .. })
    }
}
