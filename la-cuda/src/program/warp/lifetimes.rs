//! From where to where each value must be kept. Every level has a position, and so has every block's exit.

use super::flatten::{Flat, Instruction};

#[derive(Clone, Copy, Debug)]
pub(super) struct Lifetime {
    pub first: usize,
    pub last: usize,
}

/// Every instruction, with its position.
pub(super) fn positioned(flat: &Flat) -> impl Iterator<Item = (usize, &Instruction)> {
    let levels = flat.blocks.iter().flat_map(|block| block.levels.iter().map(Vec::as_slice).chain([&[][..]]));
    levels.enumerate().flat_map(|(position, level)| level.iter().map(move |instruction| (position, instruction)))
}

/// `None` for a value that is not used. One that a loop inherits lives to the end of that loop.
pub(super) fn lifetimes(flat: &Flat) -> Vec<Option<Lifetime>> {
    let mut loop_ends = vec![None; flat.blocks.len()];
    let mut position = 0;
    for (number, block) in flat.blocks.iter().enumerate() {
        position += block.levels.len() + 1;
        if block.exit.otherwise <= number {
            loop_ends[block.exit.otherwise] = Some(position - 1);
        }
    }
    let (mut lifetimes, mut loops, mut position) = (vec![None; flat.values], Vec::<Lifetime>::new(), 0);
    for (block, loop_end) in flat.blocks.iter().zip(loop_ends) {
        loops.retain(|open| open.last >= position);
        loops.extend(loop_end.map(|last| Lifetime { first: position, last }));
        let mut touch = |value: usize, position: usize| {
            let own = lifetimes[value].get_or_insert(Lifetime { first: position, last: position });
            let outermost = loops.iter().find(|open| open.first > own.first);
            own.last = own.last.max(outermost.map_or(position, |open| open.last));
        };
        for level in &block.levels {
            for instruction in level {
                instruction.operands.iter().chain([&instruction.target]).for_each(|&value| touch(value, position));
            }
            position += 1;
        }
        touch(block.exit.condition, position);
        position += 1;
    }
    lifetimes
}
