//! Removes needless copies, then packs the numbered registers into a tile's memory.

use std::ops::Range;

use la_core::program::ir::{ArrayInfo, Code, Node, Storage, Type};

use super::bytecode::{Bytecode, CHUNK, Column, Instruction, Parts, Register};
use super::lower::{Lowered, lower};

/// Tiles are as wide as keeps their registers in this much cache, within the bounds below.
const CACHE_BYTES: usize = 28 << 10;
const WIDTHS: Range<usize> = 96..256;
/// With much scratch, tiles narrow until they fit in this.
const TILE_BYTES: usize = 1 << 20;

/// Where each register is written and read, by instruction.
struct Usage {
    writes: Occurrences,
    reads: Occurrences,
    /// The last instruction that needs a register written once, allowing for loops.
    end: Vec<usize>,
}

/// For each register, the rising positions of some instructions. All are in one list, which saves an allocation for each.
struct Occurrences {
    starts: Vec<usize>,
    positions: Vec<usize>,
}

impl Occurrences {
    /// `found` has registers with their positions, by rising position.
    fn new(registers: usize, found: &[(usize, usize)]) -> Self {
        let mut starts = vec![0; registers + 1];
        found.iter().for_each(|&(register, _)| starts[register] += 1);
        (0..registers).for_each(|register| starts[register + 1] += starts[register]);
        // Each start is now the end of its register's run, and moves back as that is filled.
        let mut positions = vec![0; found.len()];
        for &(register, at) in found.iter().rev() {
            starts[register] -= 1;
            positions[starts[register]] = at;
        }
        Self { starts, positions }
    }
}

impl std::ops::Index<usize> for Occurrences {
    type Output = [usize];

    fn index(&self, register: usize) -> &[usize] {
        &self.positions[self.starts[register]..self.starts[register + 1]]
    }
}

impl Usage {
    fn of(instructions: &mut [Instruction], registers: usize) -> Self {
        let (mut writes, mut reads, mut first_write) = (Vec::new(), Vec::new(), vec![None; registers]);
        let mut end = vec![0; registers];
        let mut loop_ends = vec![None; instructions.len()];
        for (at, instruction) in instructions.iter().enumerate() {
            if let Instruction::Repeat { start } = *instruction {
                loop_ends[start] = Some(at);
            }
        }
        let mut loops: Vec<(usize, usize)> = Vec::new();
        for (at, instruction) in instructions.iter_mut().enumerate() {
            loops.retain(|&(_, last)| last >= at);
            loops.extend(loop_ends[at].map(|last| (at, last)));
            instruction.for_each_source(|register| {
                let r = register.at as usize;
                let made = first_write[r].unwrap_or(0);
                let outermost = loops.iter().find(|&&(first, _)| first > made);
                end[r] = end[r].max(outermost.map_or(at, |&(_, last)| last));
                reads.push((r, at));
            });
            if let Some(to) = instruction.target() {
                writes.push((to.at as usize, at));
                first_write[to.at as usize].get_or_insert(at);
                end[to.at as usize] = end[to.at as usize].max(at);
            }
        }
        Self { writes: Occurrences::new(registers, &writes), reads: Occurrences::new(registers, &reads), end }
    }
}

fn any_between(sorted: &[usize], after: usize, before: usize) -> bool {
    sorted.get(sorted.partition_point(|&at| at <= after)).is_some_and(|&at| at < before)
}

/// Whether the instruction copies a register to itself.
fn is_idle(instruction: &Instruction) -> bool {
    matches!(instruction, Instruction::Copy { to, from, .. } if to == from)
}

fn rename(instructions: &mut [Instruction], new_name: impl Fn(Register) -> Register) {
    instructions.iter_mut().for_each(|instruction| instruction.rename(&new_name));
}

/// Reads a variable in place when it does not change while the value read is needed.
fn read_in_place(instructions: &mut [Instruction], pinned: &[bool]) {
    let usage = Usage::of(instructions, pinned.len());
    let mut names = vec![None; pinned.len()];
    for (at, instruction) in instructions.iter().enumerate() {
        if let Instruction::Copy { to, from, .. } = *instruction
            && !pinned[to.at as usize]
            && !any_between(&usage.writes[from.at as usize], at, usage.end[to.at as usize])
        {
            names[to.at as usize] = Some(from);
        }
    }
    rename(instructions, |register| names[register.at as usize].unwrap_or(register));
}

/// Computes a value straight into the variable it is assigned to, when nothing can tell.
fn write_in_place(instructions: &mut [Instruction], pinned: &[bool]) {
    let usage = Usage::of(instructions, pinned.len());
    let mut names = vec![None; pinned.len()];
    // A jump between the value and the assignment could run one without the other.
    let mut jumps: Vec<usize> = Vec::new();
    for (at, instruction) in instructions.iter().enumerate() {
        if let Instruction::Enter { end, .. } | Instruction::Branch { end, .. } = *instruction {
            jumps.extend([2 * at + 1, 2 * end - 1]);
        }
    }
    jumps.sort_unstable();
    // Until when each variable also stands for a value renamed earlier.
    let mut taken = vec![0; pinned.len()];
    for (at, instruction) in instructions.iter().enumerate() {
        let Instruction::Copy { to, from, .. } = *instruction else { continue };
        let (variable, value) = (to.at as usize, from.at as usize);
        if let [made] = usage.writes[value][..]
            && !pinned[value]
            && to.is_uniform == from.is_uniform
            && names[value].is_none()
            && taken[variable] <= made
            && !any_between(&jumps, 2 * made, 2 * at)
            && !any_between(&usage.reads[variable], made, at)
            && !any_between(&usage.writes[variable], made, at)
            && !any_between(&usage.writes[variable], at, usage.end[value])
        {
            names[value] = Some(to);
            taken[variable] = usage.end[value];
        }
    }
    rename(instructions, |register| names[register.at as usize].unwrap_or(register));
}

/// Gives each register a row. Those that are not pinned share rows once they are dead.
fn assign_rows(instructions: &mut [Instruction], pinned: &[bool], types: &[Type]) -> (Vec<usize>, usize) {
    let usage = Usage::of(instructions, pinned.len());
    let mut dying = vec![Vec::new(); instructions.len()];
    let (mut rows, mut count) = (vec![0; pinned.len()], 0);
    for register in 0..pinned.len() {
        if pinned[register] {
            rows[register] = count;
            count += 1;
        } else if !usage.writes[register].is_empty() {
            dying[usage.end[register]].push(register);
        }
    }
    // An instruction may overwrite its own source only if their slots have the same size.
    let mut free: [Vec<usize>; 2] = Default::default();
    let class = |register: usize| usize::from(types[register] == Type::Int);
    for (at, instruction) in instructions.iter_mut().enumerate() {
        let target = instruction.target().map(|to| to.at as usize).filter(|&to| !pinned[to]);
        for &register in dying[at].iter().filter(|&&register| Some(register) != target) {
            free[class(register)].push(rows[register]);
        }
        if let Some(target) = target {
            rows[target] = free[class(target)].pop().unwrap_or(count);
            count = count.max(rows[target] + 1);
            if usage.end[target] == at {
                free[class(target)].push(rows[target]);
            }
        }
    }
    (rows, count)
}

/// Drops the copies that renaming made idle, and moves the jumps to match.
fn remove_idle(instructions: &mut Vec<Instruction>, parts: &mut Parts) {
    let mut moved = vec![0];
    for instruction in instructions.iter() {
        moved.push(moved[moved.len() - 1] + usize::from(!is_idle(instruction)));
    }
    instructions.retain(|instruction| !is_idle(instruction));
    for instruction in instructions {
        if let Instruction::Enter { end: at, .. }
        | Instruction::Branch { end: at, .. }
        | Instruction::Repeat { start: at } = instruction
        {
            *at = moved[*at];
        }
    }
    for part in &mut parts.0 {
        *part = moved[part.start]..moved[part.end];
    }
}

/// The bytecode of a program with its rows numbered, or `None` if it uses anything that the evaluator does not know.
pub(super) fn compile(code: &Code) -> Option<Bytecode> {
    let Lowered { mut instructions, mut parts, mut interface, cells, types, setup } = lower(code)?;
    let mut pinned = vec![false; types.len()];
    pinned[code.nodes.len()..][..code.variables.len()].fill(true);
    interface.registers().for_each(|register| pinned[register.at as usize] = true);

    read_in_place(&mut instructions, &pinned);
    remove_idle(&mut instructions, &mut parts);
    write_in_place(&mut instructions, &pinned);
    remove_idle(&mut instructions, &mut parts);
    let (row_of, mut rows) = assign_rows(&mut instructions, &pinned, &types);

    let in_its_row = |register: Register| Register { at: row_of[register.at as usize] as u32, ..register };
    rename(&mut instructions, in_its_row);
    interface.registers().for_each(|register| *register = in_its_row(*register));

    let scratch_len = |array: &ArrayInfo| if let Storage::Scratch(len) = array.storage { Some(len) } else { None };
    let scratch_lens: Vec<_> = code.arrays.iter().map(scratch_len).collect();
    for ((array, first_row), &len) in code.arrays.iter().zip(&mut interface.arrays).zip(&scratch_lens) {
        let Some(len) = len else { continue };
        first_row.at = rows as u32;
        let kind = array.cell.value_type();
        let columns = (rows..rows + len).map(|row| Column { register: Register::divergent(row), kind });
        interface.carried.extend(columns.clone());
        interface.kept.extend(columns);
        rows += len;
    }
    let has_loops =
        code.iteration.is_some() || instructions.iter().any(|next| matches!(next, Instruction::Repeat { .. }));
    let integers =
        setup.iter().map(|&id| if let Node::Int(value) = code.nodes[id] { Some(value) } else { None }).collect();
    let (width, stride, pinned_rows) = (0, 1, pinned.iter().filter(|&&is_pinned| is_pinned).count());
    Some(Bytecode {
        instructions,
        parts,
        interface,
        cells,
        scratch_lens,
        setup,
        integers,
        has_loops,
        width,
        stride,
        rows,
        pinned_rows,
    })
}

/// Lays a program out in tiles that are wide enough to spread the cost of interpreting it.
pub(super) fn for_interpreter(packed: &Bytecode) -> Bytecode {
    let scratch: usize = packed.scratch_lens.iter().flatten().sum();
    let varying = packed.rows - scratch - packed.setup.len();
    let width = (CACHE_BYTES / (8 * varying)).clamp(WIDTHS.start, WIDTHS.end);
    let width = (width.min(TILE_BYTES / (8 * packed.rows)) / CHUNK).max(1) * CHUNK;
    // The extra cache line spreads the rows over the cache's sets.
    packed.laid_out(width, 8 * width + 64)
}
