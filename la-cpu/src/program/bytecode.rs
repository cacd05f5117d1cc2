//! The instructions of the tile evaluator.

use std::ops::Range;

use la_core::program::ir::{ArrayId, NodeId, Op, Type};

/// Slots that an instruction handles at a time. A tile is a whole number of chunks.
pub(super) const CHUNK: usize = 16;
/// The most products in one [`Instruction::Combine`].
pub(super) const MAX_TERMS: usize = 8;

/// One value per slot: a place in a tile's memory.
///
/// Integers take 8 bytes a slot. Reals take their own size, and so do truth values, whose bits
/// are all set or all clear.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Register {
    /// A number while compiling, then a row, and a byte offset once the rows are laid out.
    pub at: u32,
    /// 1, or 0 for a value shared by every slot, of which only one chunk is kept.
    pub step: u8,
    /// Whether all slots are known to [agree](super::divergence).
    pub is_uniform: bool,
}

impl Register {
    /// One whose slots may all differ.
    pub fn divergent(at: usize) -> Self {
        Self { at: at as u32, step: 1, is_uniform: false }
    }
}

/// `Σ weight·value`, as a chain of multiply-adds in order. Shared weights are the fast case.
#[derive(Clone, Debug)]
pub(super) struct Combination {
    /// What the chain starts from, if not its first product.
    pub start: Option<Register>,
    pub terms: Vec<Term>,
    pub finish: Option<Finish>,
}

/// One product of a [`Combination`].
#[derive(Clone, Copy, Debug)]
pub(super) struct Term {
    pub weight: Register,
    pub value: Register,
}

/// A last step of a [`Combination`], whose result is then `scale·sum + base`.
#[derive(Clone, Copy, Debug)]
pub(super) struct Finish {
    pub scale: Register,
    pub base: Register,
}

/// The signs in a [`Form`], each 1 or −1.
#[derive(Clone, Copy, Debug)]
pub(super) struct Signs {
    /// `r`, inside the sum.
    pub inner: f32,
    /// `s`, on the first product.
    pub product: f32,
    /// `t`, on what is added to that.
    pub term: f32,
}

/// Two operations in one, on operands `a` to `d` and with the signs `r`, `s` and `t`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Form {
    /// `(a + r·b)·c`
    ScaledSum,
    /// `s·(a + r·b)·c + t·d`
    ScaledSumPlus,
    /// `s·a·b + t·(c·d)`
    Products,
    /// `abs(a) + abs(b)`
    Sizes,
}

/// The kinds of element that the evaluator loads and stores.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Cell {
    Real,
    I32,
    U32,
    I64,
    /// A truth value in a bound array: one byte.
    MaskByte,
    /// A truth value in scratch, which holds it as a register does.
    MaskWord,
}

/// A position in an array. A negative one has wrapped round, and so is out of range.
#[derive(Clone, Copy, Debug)]
pub(super) enum Index {
    Fixed(u64),
    In(Register),
}

impl Index {
    fn register(&mut self) -> Option<&mut Register> {
        match self {
            Self::Fixed(_) => None,
            Self::In(register) => Some(register),
        }
    }
}

#[derive(Clone, Debug)]
pub(super) enum Instruction {
    Pair {
        form: Form,
        to: Register,
        from: [Register; 4],
        signs: Signs,
    },
    Apply {
        op: Op,
        to: Register,
        from: [Register; 3],
    },
    Combine {
        to: Register,
        sum: Box<Combination>,
    },
    Copy {
        kind: Type,
        to: Register,
        from: Register,
    },
    /// Without a mask, every occupied slot takes part.
    Load {
        array: ArrayId,
        to: Register,
        index: Index,
        mask: Option<Register>,
    },
    Store {
        array: ArrayId,
        value: Register,
        index: Index,
        mask: Option<Register>,
    },
    /// `to = mask & condition`, then jumps to `end` if that is false in every slot.
    Enter {
        to: Register,
        mask: Register,
        condition: Register,
        end: usize,
    },
    /// Jumps to `end` unless a uniform condition holds.
    Branch {
        condition: Register,
        end: usize,
    },
    /// Jumps back to the `Enter` or the `Branch` of a loop.
    Repeat {
        start: usize,
    },
}

impl Instruction {
    pub fn target(&mut self) -> Option<&mut Register> {
        match self {
            Self::Apply { to, .. }
            | Self::Pair { to, .. }
            | Self::Combine { to, .. }
            | Self::Copy { to, .. }
            | Self::Load { to, .. }
            | Self::Enter { to, .. } => Some(to),
            Self::Store { .. } | Self::Branch { .. } | Self::Repeat { .. } => None,
        }
    }

    pub fn written(&self) -> Option<Register> {
        match *self {
            Self::Apply { to, .. }
            | Self::Pair { to, .. }
            | Self::Combine { to, .. }
            | Self::Copy { to, .. }
            | Self::Load { to, .. }
            | Self::Enter { to, .. } => Some(to),
            Self::Store { .. } | Self::Branch { .. } | Self::Repeat { .. } => None,
        }
    }

    /// Where it may jump to.
    pub fn jump(&self) -> Option<usize> {
        match *self {
            Self::Enter { end: to, .. } | Self::Branch { end: to, .. } | Self::Repeat { start: to } => Some(to),
            _ => None,
        }
    }

    pub fn rename(&mut self, new_name: impl Fn(Register) -> Register) {
        self.for_each_source(|register| *register = new_name(*register));
        if let Some(to) = self.target() {
            *to = new_name(*to);
        }
    }

    pub fn for_each_source(&mut self, visit: impl FnMut(&mut Register)) {
        match self {
            Self::Apply { from, .. } => from.iter_mut().for_each(visit),
            Self::Pair { from, .. } => from.iter_mut().for_each(visit),
            Self::Combine { sum, .. } => {
                let Combination { start, terms, finish } = &mut **sum;
                let factors = terms.iter_mut().flat_map(|Term { weight, value }| [weight, value]);
                let last = finish.iter_mut().flat_map(|Finish { scale, base }| [scale, base]);
                factors.chain(last).chain(start).for_each(visit);
            }
            Self::Copy { from, .. } | Self::Branch { condition: from, .. } => [from].into_iter().for_each(visit),
            Self::Load { index, mask, .. } => mask.iter_mut().chain(index.register()).for_each(visit),
            Self::Store { value, index, mask, .. } => {
                mask.iter_mut().chain([value]).chain(index.register()).for_each(visit);
            }
            Self::Enter { mask, condition, .. } => [mask, condition].into_iter().for_each(visit),
            Self::Repeat { .. } => {}
        }
    }
}

/// A register whose slot moves with a worker from one tile to another.
#[derive(Clone, Copy, Debug)]
pub(super) struct Column {
    pub register: Register,
    pub kind: Type,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Part {
    Prologue,
    /// One round of the main loop.
    Round,
    Epilogue,
}

impl Part {
    pub const ALL: [Self; 3] = [Self::Prologue, Self::Round, Self::Epilogue];
}

/// Where the instructions of each part of a program lie.
#[derive(Clone, Debug, Default)]
pub(super) struct Parts(pub [Range<usize>; Part::ALL.len()]);

impl Parts {
    pub fn of(&self, part: Part) -> Range<usize> {
        self.0[part as usize].clone()
    }
}

/// The registers that the scheduler reads and writes.
#[derive(Clone, Debug, Default)]
pub(super) struct Interface {
    /// True in the occupied slots, which are always the first ones.
    pub occupied: Register,
    pub faulted: Register,
    /// What machine code accesses in place of a row of scratch that does not exist.
    pub spare: Register,
    /// The main loop's flag.
    pub running: Option<Register>,
    pub lane: Option<Register>,
    pub item: Option<Register>,
    /// For a bound array, the address of each slot's slice. For scratch, its first row.
    pub arrays: Vec<Register>,
    /// For each of [`Bytecode::setup`], its register.
    pub shared: Vec<Register>,
    /// What moves with a worker into the main loop.
    pub carried: Vec<Column>,
    /// What moves with it to the epilogue.
    pub kept: Vec<Column>,
}

impl Interface {
    pub fn registers(&mut self) -> impl Iterator<Item = &mut Register> {
        [&mut self.occupied, &mut self.faulted, &mut self.spare]
            .into_iter()
            .chain([&mut self.running, &mut self.lane, &mut self.item].into_iter().flatten())
            .chain(&mut self.arrays)
            .chain(&mut self.shared)
            .chain(self.carried.iter_mut().chain(&mut self.kept).map(|column| &mut column.register))
    }
}

/// A compiled program, for either scalar type.
#[derive(Clone, Debug)]
pub(super) struct Bytecode {
    pub instructions: Vec<Instruction>,
    pub parts: Parts,
    pub interface: Interface,
    /// What each array holds.
    pub cells: Vec<Cell>,
    /// The length of each array that is scratch.
    pub scratch_lens: Vec<Option<usize>>,
    /// The setup nodes that the instructions need.
    pub setup: Vec<NodeId>,
    /// The value of each of those that is an integer constant.
    pub integers: Vec<Option<i64>>,
    pub has_loops: bool,
    /// The most slots in a tile.
    pub width: usize,
    /// Bytes from one register, or row of scratch, to the next.
    pub stride: usize,
    /// Registers and rows of scratch in a tile.
    pub rows: usize,
    /// The first rows, which each belong to one register throughout.
    pub pinned_rows: usize,
}

impl Bytecode {
    /// A copy of a program whose rows are only numbered, for tiles of this shape.
    pub fn laid_out(&self, width: usize, stride: usize) -> Self {
        let mut code = Self { width, stride, ..self.clone() };
        let place = |register: Register| Register { at: register.at * stride as u32, ..register };
        code.instructions.iter_mut().for_each(|instruction| instruction.rename(place));
        code.interface.registers().for_each(|register| *register = place(*register));
        code
    }
}
