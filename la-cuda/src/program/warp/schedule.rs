//! Puts each instruction in the first level of its block that comes after all that it depends on.

use std::collections::{BTreeMap, HashMap};

use la_core::program::ir::{ArrayId, Node};

use super::flatten::{DISCARD, Element, FAULT, Flat, Instruction, Kind, Value};
use super::lifetimes::{lifetimes, positioned};

pub(super) fn schedule(flat: &mut Flat) {
    let originals = needless_copies(flat);
    let original = |value: Value| originals.get(&value).copied().unwrap_or(value);
    for block in &mut flat.blocks {
        let mut order = Order::default();
        for instruction in std::mem::take(&mut block.levels).into_iter().flatten() {
            if !originals.contains_key(&instruction.target) {
                let instruction = Instruction { operands: instruction.operands.map(original), ..instruction };
                let level = order.place(&instruction);
                block.levels.resize_with(block.levels.len().max(level + 1), Vec::new);
                block.levels[level].push(instruction);
            }
        }
        block.exit.condition = original(block.exit.condition);
    }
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
    fn place(&mut self, instruction: &Instruction) -> usize {
        let (mut shared, mut owned) = (instruction.operands.map(Resource::Value).to_vec(), Vec::new());
        owned.extend((instruction.target != DISCARD).then_some(Resource::Value(instruction.target)));
        owned.extend((instruction.operands[0] == FAULT).then_some(Resource::FaultFlag));
        let is_store = matches!(instruction.kind, Kind::Store { .. });
        let is_load = matches!(instruction.kind, Kind::Compute { node: Node::Load(..), .. });
        shared.extend((is_store || is_load).then_some(Resource::FaultFlag));
        if let Some(element) = instruction.element {
            // Only elements with one base are known to differ, so a change of base waits for the whole array.
            let keeps_base = self.latest.insert(element.array, element).is_none_or(|last| last.index.base == element.index.base);
            if keeps_base { &mut shared } else { &mut owned }.push(Resource::Array(element.array));
            if is_store { &mut owned } else { &mut shared }.push(Resource::Element(element));
        }
        let free = |resource: &Resource| self.free.get(resource).copied().unwrap_or_default();
        let waits = shared.iter().map(|used| free(used).to_share).chain(owned.iter().map(|used| free(used).to_own));
        let level = waits.max().unwrap_or(0);
        for resource in shared {
            let free = self.free.entry(resource).or_default();
            free.to_own = free.to_own.max(level + 1);
        }
        self.free.extend(owned.into_iter().map(|resource| (resource, Free { to_share: level + 1, to_own: level + 1 })));
        level
    }
}
