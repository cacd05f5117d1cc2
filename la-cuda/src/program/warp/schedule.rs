//! Sorts the instructions of each block into levels, each after all that it depends on.

use std::collections::{BTreeMap, HashMap};

use la_core::program::ir::{ArrayId, Node, Op, Type};

use super::flatten::{DISCARD, Element, FAULT, Flat, Instruction, Kind, Value};
use super::lifetimes::{lifetimes, positioned};

pub(super) fn schedule(flat: &mut Flat) {
    let originals = needless_copies(flat);
    let original = |value: Value| originals.get(&value).copied().unwrap_or(value);
    let mut uses = vec![0; flat.values];
    positioned(flat).flat_map(|(_, instruction)| instruction.operands).for_each(|value| uses[value] += 1);
    flat.blocks.iter().for_each(|block| uses[block.exit.condition] += 1);
    for block in &mut flat.blocks {
        let kept = block.levels.iter().flatten().filter(|instruction| !originals.contains_key(&instruction.target));
        let renamed =
            kept.map(|instruction| Instruction { operands: instruction.operands.map(original), ..*instruction });
        let is_temporary = |value: Value| value < flat.first_variable && uses[value] == 1;
        block.levels = levels(&without_assignments(renamed, is_temporary));
        block.exit.condition = original(block.exit.condition);
    }
}

/// Arithmetic comes as early as it can. Tests come as late as they can, which gathers those that would otherwise
/// each take a turn of their own along a chain of arithmetic.
fn levels(instructions: &[Instruction]) -> Vec<Vec<Instruction>> {
    let (mut forward, mut backward) = (Order::default(), Order::default());
    let earliest: Vec<_> = instructions.iter().map(|instruction| forward.place(instruction, 0)).collect();
    let last = earliest.iter().copied().max().unwrap_or(0);
    let mut from_the_end: Vec<Vec<_>> = Vec::new();
    for (instruction, earliest) in instructions.iter().zip(earliest).rev() {
        let is_test = matches!(
            instruction.kind,
            Kind::Compute { node: Node::Apply(Op::Abs, _), .. } | Kind::Compute { result: Type::Bool, .. }
        );
        let level = backward.place(instruction, if is_test { 0 } else { last - earliest });
        from_the_end.resize_with(from_the_end.len().max(level + 1), Vec::new);
        from_the_end[level].push(*instruction);
    }
    from_the_end.into_iter().rev().collect()
}

/// Computes a value straight into the variable that it is copied to, if nothing touches that in between.
fn without_assignments(
    instructions: impl Iterator<Item = Instruction>,
    is_temporary: impl Fn(Value) -> bool,
) -> Vec<Instruction> {
    let (mut kept, mut last_touch) = (Vec::<Instruction>::new(), HashMap::new());
    for instruction in instructions {
        let source = instruction.copied().filter(|&source| is_temporary(source));
        let maker =
            source.and_then(|source| last_touch.get(&source).copied().filter(|&at: &usize| kept[at].target == source));
        match maker.filter(|maker| last_touch.get(&instruction.target).is_none_or(|touch| touch <= maker)) {
            Some(maker) => {
                kept[maker].target = instruction.target;
                last_touch.insert(instruction.target, maker);
            }
            None => {
                let touched = instruction.operands.into_iter().chain([instruction.target]);
                last_touch.extend(touched.map(|value| (value, kept.len())));
                kept.push(instruction);
            }
        }
    }
    kept
}

/// The copies of variables that do not change while the copy lives, each with its variable.
fn needless_copies(flat: &Flat) -> BTreeMap<Value, Value> {
    let (lifetimes, mut assignments) = (lifetimes(flat), vec![Vec::new(); flat.values]);
    positioned(flat).for_each(|(position, instruction)| assignments[instruction.target].push(position));
    let is_needless = |&(copy, variable): &(Value, Value)| {
        lifetimes[copy].is_some_and(|life| assignments[variable].iter().all(|at| !(life.first..life.last).contains(at)))
    };
    flat.reads.iter().map(|(&copy, &variable)| (copy, variable)).filter(is_needless).collect()
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Resource {
    Value(Value),
    Array(ArrayId),
    Element(Element),
    /// Loads and stores share it, since they may set the fault flag in any order. A look at the flag needs it alone.
    FaultFlag,
}

/// The first level in which a resource may be used again.
#[derive(Clone, Copy, Default)]
struct Free {
    to_share: usize,
    to_own: usize,
}

#[derive(Default)]
struct Order {
    free: HashMap<Resource, Free>,
    latest: HashMap<ArrayId, Element>,
}

impl Order {
    /// The first level from `least` on that comes after the instructions placed so far that conflict with this one.
    fn place(&mut self, instruction: &Instruction, least: usize) -> usize {
        let (mut shared, mut owned) = (instruction.operands.map(Resource::Value).to_vec(), Vec::new());
        owned.extend((instruction.target != DISCARD).then_some(Resource::Value(instruction.target)));
        owned.extend((instruction.operands[0] == FAULT).then_some(Resource::FaultFlag));
        let is_store = matches!(instruction.kind, Kind::Store { .. });
        let is_load = matches!(instruction.kind, Kind::Compute { node: Node::Load(..), .. });
        shared.extend((is_store || is_load).then_some(Resource::FaultFlag));
        if let Some(element) = instruction.element {
            // Only elements with one base are known to differ, so a change of base waits for the whole array.
            let keeps_base =
                self.latest.insert(element.array, element).is_none_or(|last| last.index.base == element.index.base);
            if keeps_base { &mut shared } else { &mut owned }.push(Resource::Array(element.array));
            if is_store { &mut owned } else { &mut shared }.push(Resource::Element(element));
        }
        let free = |resource: &Resource| self.free.get(resource).copied().unwrap_or_default();
        let waits = shared.iter().map(|used| free(used).to_share).chain(owned.iter().map(|used| free(used).to_own));
        let level = waits.fold(least, usize::max);
        for resource in shared {
            let free = self.free.entry(resource).or_default();
            free.to_own = free.to_own.max(level + 1);
        }
        self.free.extend(owned.into_iter().map(|resource| (resource, Free { to_share: level + 1, to_own: level + 1 })));
        level
    }
}
