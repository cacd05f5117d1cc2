//! Loads or stores of consecutive elements, which share one check. Those of a bound array move 16 bytes at a time.

use foldhash::{HashMap, HashSet};
use la_core::ScalarKind;
use la_core::program::ir::{Op, Type};

use super::{INTEGER, Translator};
use crate::program::access::Access;
use crate::program::bytecode::{Bytecode, Cell, Index, Instruction, Register};
use crate::program::native::step::{Constant, Piece, Step, VectorOp};
use crate::program::native::vectors::Value;

/// A shorter run does not repay emptying the registers.
const SHORTEST: usize = 3;

pub(super) struct Run {
    first: Access,
    is_store: bool,
    /// The register of each element.
    values: Vec<Register>,
    /// One past its last instruction. Those between its accesses compute their indices.
    pub end: usize,
}

fn as_access(instruction: &Instruction) -> Option<(Access, bool)> {
    match *instruction {
        Instruction::Load { array, to, index, mask } => Some((Access { array, value: to, index, mask }, false)),
        Instruction::Store { array, value, index, mask } => Some((Access { array, value, index, mask }, true)),
        _ => None,
    }
}

/// An index as a constant distance from an origin, which is zero or else an unknown value with a number.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Position {
    origin: Option<usize>,
    offset: i64,
}

/// For each access that could be part of a run, its position. It holds up to the next jump or label.
pub(super) fn positions(code: &Bytecode) -> Vec<Option<Position>> {
    let constants = code.interface.shared.iter().zip(&code.integers);
    let constants: HashMap<_, _> = constants.filter_map(|(register, &value)| Some((register.at, value?))).collect();
    let labels: HashSet<_> = code.instructions.iter().filter_map(Instruction::jump).collect();
    let (mut rows, mut found) = (HashMap::default(), Vec::new());
    for (at, instruction) in code.instructions.iter().enumerate() {
        if labels.contains(&at) {
            rows = HashMap::default();
        }
        let mut of = |register: Register| *rows.entry(register.at).or_insert(Position { origin: Some(at), offset: 0 });
        let access = as_access(instruction).map(|(access, _)| access);
        found.push(access.filter(|access| code.cells[access.array] == Cell::Real).and_then(|access| {
            let is_scratch = code.scratch_lens[access.array].is_some();
            match access.index {
                Index::Fixed(index) => (!is_scratch).then_some(Position { origin: None, offset: index as i64 }),
                Index::In(index) => (index.is_uniform || !is_scratch).then(|| of(index)),
            }
        }));
        let sum = as_sum(instruction).and_then(|[a, b]| {
            let (base, step) = if constants.contains_key(&a.at) { (b, a) } else { (a, b) };
            let (&step, Position { origin, offset }) = (constants.get(&step.at)?, of(base));
            Some(Position { origin, offset: offset.wrapping_add(step) })
        });
        if let Some(to) = instruction.written() {
            rows.remove(&to.at);
            rows.extend(sum.map(|sum| (to.at, sum)));
        }
    }
    found
}

/// The operands of a sum of integers.
fn as_sum(instruction: &Instruction) -> Option<[Register; 2]> {
    if let Instruction::Apply { op: Op::IntAdd, from: [a, b, _], .. } = *instruction { Some([a, b]) } else { None }
}

impl Translator<'_> {
    /// The run that starts at this instruction and ends by `limit`, if there is one.
    pub(super) fn find_run(&self, start: usize, limit: usize) -> Option<Run> {
        let (mut expected, (first, is_store)) = (self.positions[start]?, as_access(&self.code.instructions[start])?);
        let mut run = Run { first, is_store, values: Vec::new(), end: start };
        for at in (start..limit).filter(|&at| as_sum(&self.code.instructions[at]).is_none()) {
            let Some((access, stores)) = as_access(&self.code.instructions[at]) else { break };
            if (access.array, access.mask, stores, self.positions[at])
                != (first.array, first.mask, is_store, Some(expected))
            {
                break;
            }
            run.values.push(access.value);
            (run.end, expected.offset) = (at + 1, expected.offset.wrapping_add(1));
        }
        (run.values.len() >= SHORTEST).then_some(run)
    }

    /// If any active slot is out of range anywhere in the run, the interpreter does it instead.
    pub(super) fn run(&self, run: &Run, start: usize) {
        let (recorder, access) = (&self.recorder, run.first);
        let [in_range, done] = [0, 1].map(|k| self.code.instructions.len() + 1 + 2 * start + k);
        let scratch_len = self.code.scratch_lens[access.array];
        let len = scratch_len
            .map_or_else(|| recorder.constant(Constant::Length(access.array)), |len| recorder.bits(len as u64));
        let bound = recorder.apply(VectorOp::IntSub(INTEGER), [len, recorder.bits(run.values.len() as u64 - 1)]);
        self.jump_if_none(self.active_but_not(access, self.is_below(self.index(access), bound)), in_range);
        let slow_path = recorder.steps.borrow().len();
        (start..run.end).for_each(|at| self.interpret(at));
        // Liveness follows the order of the code, in which the fast path would seem to overwrite these.
        for step in &mut recorder.steps.borrow_mut()[slow_path..] {
            if let Step::Interpret { writes, .. } = step {
                writes.clear();
            }
        }
        recorder.push(Step::Jump(done));

        recorder.push(Step::Label(in_range));
        match scratch_len {
            Some(len) => self.access_scratch(access, run.is_store, len, &run.values).expect("the index is uniform"),
            None => self.access_pieces(run),
        }
        // Something later may read the indices too.
        for instruction in self.code.instructions[start..run.end].iter().filter(|next| as_access(next).is_none()) {
            recorder.drop_temporaries_from(0);
            self.instruction(instruction).expect("a sum of integers has its steps");
        }
        recorder.push(Step::Label(done));
    }

    fn access_pieces(&self, run: &Run) {
        let (recorder, access) = (&self.recorder, run.first);
        let is_active = recorder.widened(VectorOp::WidenMask, self.active(access));
        let addresses = self.addresses(access, is_active, recorder.sink(run.values.len()));
        let (size, in_a_piece) = (recorder.target.real_bytes(), 16 / recorder.target.real_bytes());
        let kept = recorder.temporaries();
        for (group, values) in run.values.chunks(in_a_piece).enumerate() {
            for (position, addresses) in addresses.iter().enumerate() {
                recorder.drop_temporaries_from(kept);
                let vector = |&value: &Register| recorder.one_of(self.row(value, Type::Real), position);
                let vectors: Vec<_> = values.iter().map(vector).collect();
                let transfer =
                    |value: Value, offset, piece| self.transfer(run.is_store, value.first, addresses, offset, piece);
                if values.len() < in_a_piece {
                    vectors
                        .iter()
                        .enumerate()
                        .for_each(|(k, &value)| transfer(value, 16 * group + k * size, Piece::Element));
                    continue;
                }
                let pieces = match run.is_store {
                    true => self.transposed(&vectors),
                    false => vectors.iter().map(|_| recorder.temporary(None)).collect(),
                };
                pieces.iter().enumerate().for_each(|(slot, &value)| transfer(value, 16 * group, Piece::Whole { slot }));
                if !run.is_store {
                    vectors
                        .into_iter()
                        .zip(self.transposed(&pieces))
                        .for_each(|(to, value)| recorder.assign(to, value));
                }
            }
        }
    }

    /// Transposes each square of reals that 16 bytes of these vectors make.
    fn transposed(&self, vectors: &[Value]) -> Vec<Value> {
        let interleaved = |size, a, b| {
            [VectorOp::InterleaveLow(size), VectorOp::InterleaveHigh(size)].map(|op| self.recorder.apply(op, [a, b]))
        };
        match *vectors {
            [a, b] => interleaved(ScalarKind::F64, a, b).into(),
            [a, b, c, d] => {
                let halves = interleaved(ScalarKind::F32, a, b).into_iter().zip(interleaved(ScalarKind::F32, c, d));
                halves.flat_map(|(left, right)| interleaved(ScalarKind::F64, left, right)).collect()
            }
            _ => unreachable!("16 bytes hold two or four reals"),
        }
    }
}
