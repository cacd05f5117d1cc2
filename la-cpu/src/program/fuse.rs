//! Finds operations whose result feeds only one other, so that both can be one instruction.
//!
//! That saves storing and loading the value between them. It rounds exactly as they would.

use foldhash::HashSet;
use la_core::program::ir::{Code, Loop, Node, NodeId, Op, Statement};

use super::bytecode::{Combination, Finish, Form, Instruction, MAX_TERMS, Register, Signs, Term};

pub(super) struct Fusions<'a> {
    code: &'a Code,
    uses: &'a [usize],
    registers: &'a [Register],
    /// The chain of multiply-adds that ends at each node.
    sums: Vec<Option<Combination>>,
    /// The instruction for each node that takes in others.
    pub instructions: Vec<Option<Instruction>>,
    /// The nodes that are taken in.
    pub absorbed: Vec<bool>,
}

impl<'a> Fusions<'a> {
    pub fn find(code: &'a Code, uses: &'a [usize], registers: &'a [Register]) -> Self {
        let count = code.nodes.len();
        let (sums, instructions, absorbed) = (vec![None; count], vec![None; count], vec![false; count]);
        let mut this = Self { code, uses, registers, sums, instructions, absorbed };
        [&code.prologue, code.body(), &code.epilogue].into_iter().for_each(|block| this.block(block));
        this
    }

    fn block(&mut self, block: &[Statement]) {
        // `private` holds the nodes of this block that have one use, and so may be taken into their user.
        let (mut defined, mut private) = (Vec::new(), HashSet::default());
        for statement in block {
            match *statement {
                Statement::Define(id) => {
                    self.sums[id] = self.sum_ending_at(id, &private);
                    private.extend((self.uses[id] == 1).then_some(id));
                    defined.push(id);
                }
                Statement::If(_, ref body) | Statement::While(Loop { ref body, .. }) => self.block(body),
                _ => {}
            }
        }
        for &id in &defined {
            if let Some(sum) = self.sums[id].take().filter(|sum| sum.terms.len() > 1 || sum.finish.is_some()) {
                self.instructions[id] = Some(Instruction::Combine { to: self.registers[id], sum: Box::new(sum) });
                private.remove(&id);
            }
        }
        for &id in defined.iter().rev() {
            if !self.absorbed[id] && self.instructions[id].is_none() {
                self.instructions[id] = self.pair_ending_at(id, &private);
            }
        }
    }

    fn sum_ending_at(&mut self, id: NodeId, private: &HashSet<NodeId>) -> Option<Combination> {
        let Node::Apply(op @ (Op::Mul | Op::MulAdd), [x, y, z]) = self.code.nodes[id] else { return None };
        let registers = self.registers;
        // A factor that all slots share is the weight.
        let (weight, value) = if registers[y].step == 0 { (y, x) } else { (x, y) };
        let term = Term { weight: registers[weight], value: registers[value] };
        if op == Op::Mul {
            return Some(Combination { start: None, terms: vec![term], finish: None });
        }
        let mut absorb = |id: NodeId, room: usize| {
            let open = |sum: &mut Combination| sum.finish.is_none() && sum.terms.len() + room <= MAX_TERMS;
            self.sums[id].take_if(|sum| private.contains(&id) && open(sum)).inspect(|_| self.absorbed[id] = true)
        };
        if let Some(mut sum) = absorb(z, 1) {
            sum.terms.push(term);
            return Some(sum);
        }
        for [scale, inner] in [[x, y], [y, x]] {
            if let Some(sum) = absorb(inner, 0) {
                return Some(Combination {
                    finish: Some(Finish { scale: registers[scale], base: registers[z] }),
                    ..sum
                });
            }
        }
        Some(Combination { start: Some(registers[z]), terms: vec![term], finish: None })
    }

    fn pair_ending_at(&mut self, id: NodeId, private: &HashSet<NodeId>) -> Option<Instruction> {
        let Node::Apply(op, [x, y, z]) = self.code.nodes[id] else { return None };
        let (to, registers) = (self.registers[id], self.registers);
        let inner = |id: NodeId, wanted: Op| match self.code.nodes[id] {
            Node::Apply(op, [a, b, _]) if op == wanted && private.contains(&id) => Some((a, b)),
            _ => None,
        };
        let pair =
            |form, from: [NodeId; 4], signs| Instruction::Pair { form, to, from: from.map(|id| registers[id]), signs };
        let factors = [[x, y], [y, x]];
        let scaled_sum = |form, product_sign, term_sign| {
            let mut ways = factors.into_iter().flat_map(|factors| [(factors, Op::Add, 1.0), (factors, Op::Sub, -1.0)]);
            ways.find_map(|([sum, scale], op, sign)| {
                let (a, b) = inner(sum, op)?;
                let term = if form == Form::ScaledSum { scale } else { z };
                Some((
                    pair(form, [a, b, scale, term], Signs { inner: sign, product: product_sign, term: term_sign }),
                    [sum; 2],
                ))
            })
        };
        let multiply_add = |product_sign, term_sign| {
            let products = |(c, d)| {
                (
                    pair(Form::Products, [x, y, c, d], Signs { inner: 1.0, product: product_sign, term: term_sign }),
                    [z; 2],
                )
            };
            inner(z, Op::Mul).map(products).or_else(|| scaled_sum(Form::ScaledSumPlus, product_sign, term_sign))
        };
        let quotient = |[above, reciprocal]: [NodeId; 2]| {
            let (below, _) = inner(reciprocal, Op::RoughRecip)?;
            Some((
                Instruction::Apply { op: Op::Div, to, from: [above, below, above].map(|id| registers[id]) },
                [reciprocal; 2],
            ))
        };
        let (instruction, absorbed) = match op {
            Op::Mul => factors.into_iter().find_map(quotient).or_else(|| scaled_sum(Form::ScaledSum, 1.0, 1.0))?,
            Op::MulAdd => multiply_add(1.0, 1.0)?,
            Op::MulSub => multiply_add(1.0, -1.0)?,
            Op::NegMulAdd => multiply_add(-1.0, 1.0)?,
            Op::Add => {
                let (a, b) = (inner(x, Op::Abs)?.0, inner(y, Op::Abs)?.0);
                (pair(Form::Sizes, [a, b, a, a], Signs { inner: 1.0, product: 1.0, term: 1.0 }), [x, y])
            }
            _ => return None,
        };
        absorbed.into_iter().for_each(|id| self.absorbed[id] = true);
        Some(instruction)
    }
}
