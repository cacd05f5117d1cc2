//! Loads of consecutive elements. The threads of a warp each read their own lane, so every load touches 32 cache
//! lines, and loads of 16 bytes take a half or a quarter of the time.

use std::collections::HashMap;

use la_core::program::ir::{ArrayId, Cell, Code, Node, NodeId, Op, Statement, Storage};

use crate::program::index::Index;

/// A run is a multiple of this many elements, which fill whole loads in either precision.
const UNIT: usize = 4;

/// A load's place in its run.
#[derive(Clone, Copy)]
pub(super) struct Member {
    pub first: NodeId,
    pub position: usize,
    pub len: usize,
}

/// The loads of a block that belong to runs: those of real inputs at computed indices, with nothing between them
/// but the sums that make the indices.
pub(super) fn runs(code: &Code, block: &[Statement]) -> HashMap<NodeId, Member> {
    let is_sum = |statement: &&Statement| matches!(**statement, Statement::Define(id) if matches!(code.nodes[id], Node::Apply(Op::IntAdd, _)));
    let loads: Vec<_> = block.iter().filter(|s| !is_sum(s)).map(|statement| Load::of(code, statement)).collect();
    let mut members = HashMap::new();
    for run in loads.chunk_by(|a, b| a.zip(*b).is_some_and(|(a, b)| a.array == b.array && a.index.next() == b.index)) {
        let ids: Vec<_> = run[..run.len() / UNIT * UNIT].iter().flatten().map(|load| load.id).collect();
        let member = |position| Member { first: ids[0], position, len: ids.len() };
        members.extend(ids.iter().enumerate().map(|(position, &id)| (id, member(position))));
    }
    members
}

#[derive(Clone, Copy)]
struct Load {
    id: NodeId,
    array: ArrayId,
    index: Index,
}

impl Load {
    fn of(code: &Code, statement: &Statement) -> Option<Self> {
        let Statement::Define(id) = *statement else { return None };
        let Node::Load(array, index) = code.nodes[id] else { return None };
        let (info, index) = (code.arrays[array], Index::of(code, index));
        (info.storage == Storage::Input && info.cell == Cell::Real && index.base.is_some()).then_some(Self {
            id,
            array,
            index,
        })
    }
}
