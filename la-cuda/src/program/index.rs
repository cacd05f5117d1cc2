//! Indices that are known to differ by a constant.

use la_core::program::ir::{Code, Node, NodeId, Op};

/// The wrapping sum of a node, if any, and a constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Index {
    pub base: Option<NodeId>,
    pub offset: i64,
}

impl Index {
    pub fn of(code: &Code, mut id: NodeId) -> Self {
        let constant = |id: NodeId| if let Node::Int(value) = code.nodes[id] { Some(value) } else { None };
        let mut offset = 0_i64;
        while let Node::Apply(Op::IntAdd, [a, b, _]) = code.nodes[id]
            && let Some((rest, term)) = [(a, b), (b, a)].into_iter().find_map(|(x, y)| Some((x, constant(y)?)))
        {
            (id, offset) = (rest, offset.wrapping_add(term));
        }
        match constant(id) {
            Some(term) => Self { base: None, offset: offset.wrapping_add(term) },
            None => Self { base: Some(id), offset },
        }
    }

    pub fn next(self) -> Self {
        Self { offset: self.offset.wrapping_add(1), ..self }
    }
}
