//! C source for a lane program. Every name in it is numbered here, so no text of a user's gets in.
//!
//! Each function gives `None` for a variant that it does not know, and the launch is then handed back.

use std::collections::HashSet;

use la_core::ScalarKind;
use la_core::program::ir::{ArrayId, Cell, Code, Loop, Node, NodeId, Op, Statement, Storage, Type, VarId};

/// How many workers of a program with a main loop take turns.
const SLOTS: usize = 4;

/// A program as C.
pub(super) struct Source {
    pub text: String,
    /// The operations that the text asks the host to compute, by their positions here.
    pub host_operations: Vec<Op>,
    /// How many workers run at a time, each with scratch of its own.
    pub slots: usize,
}

pub(super) fn generate(code: &Code, scalar: ScalarKind) -> Option<Source> {
    let real = match scalar {
        ScalarKind::F32 => "float",
        ScalarKind::F64 => "double",
        _ => return None,
    };
    let mut writer = Writer {
        code,
        carried_nodes: code.carried.nodes.iter().copied().collect(),
        carried_variables: code.carried.variables.iter().copied().collect(),
        host_operations: Vec::new(),
    };
    let (slots, flag) = match &code.iteration {
        Some(main) => (SLOTS, writer.variable(main.flag)),
        None => (1, "false".into()),
    };
    let slices = (0..code.arrays.len()).map(|array| writer.slice(array)).collect::<Option<String>>()?;
    let mut text = include_str!("frame.c").to_owned();
    for (name, part) in [
        ("@REAL@", real.into()),
        ("@SLOTS@", slots.to_string()),
        ("@FLAG@", flag),
        ("@STATE@", writer.state()?),
        ("@SETUP@", writer.setup()?),
        ("@LOCALS@", writer.locals()?),
        ("@PROLOGUE@", slices + &writer.block(&code.prologue)?),
        ("@ROUND@", writer.block(code.body())?),
        ("@EPILOGUE@", writer.block(&code.epilogue)?),
    ] {
        text = text.replace(name, &part);
    }
    Some(Source { text, host_operations: writer.host_operations, slots })
}

fn type_name(kind: Type) -> Option<&'static str> {
    match kind {
        Type::Real => Some("real"),
        Type::Int => Some("int64_t"),
        Type::Bool => Some("bool"),
        _ => None,
    }
}

/// C's own conversions between these types and those of values are the ones that [`Cell`] defines.
fn cell_name(cell: Cell) -> Option<&'static str> {
    match cell {
        Cell::Real => Some("real"),
        Cell::I32 => Some("int32_t"),
        Cell::U32 => Some("uint32_t"),
        Cell::I64 => Some("int64_t"),
        Cell::Mask => Some("uint8_t"),
        _ => None,
    }
}

/// Node 7 is called `n7`, variable 7 `v7`, array 7 `array7`, and a worker's slice of that `slice7`.
struct Writer<'a> {
    code: &'a Code,
    /// What outlives a turn is a field of `Worker`. Everything else is a local.
    carried_nodes: HashSet<NodeId>,
    carried_variables: HashSet<VarId>,
    host_operations: Vec<Op>,
}

impl Writer<'_> {
    fn node(&self, id: NodeId) -> String {
        if self.carried_nodes.contains(&id) { format!("worker->n{id}") } else { format!("n{id}") }
    }

    fn variable(&self, id: VarId) -> String {
        if self.carried_variables.contains(&id) { format!("worker->v{id}") } else { format!("v{id}") }
    }

    /// The fields of `Worker`.
    fn state(&self) -> Option<String> {
        let (code, mut text) = (self.code, String::new());
        for (array, info) in code.arrays.iter().enumerate() {
            text += &format!("{} *slice{array};\n", cell_name(info.cell)?);
        }
        for &id in &code.carried.nodes {
            text += &format!("{} n{id};\n", type_name(code.types[id])?);
        }
        for &id in &code.carried.variables {
            text += &format!("{} v{id};\n", type_name(code.variables[id])?);
        }
        Some(text)
    }

    /// The variables that are not carried.
    fn locals(&self) -> Option<String> {
        let locals = self.code.variables.iter().enumerate().filter(|(id, _)| !self.carried_variables.contains(id));
        locals.map(|(id, &kind)| Some(format!("{} v{id};\n", type_name(kind)?))).collect()
    }

    /// What all workers share.
    fn setup(&self) -> Option<String> {
        let mut text = String::new();
        for array in 0..self.code.arrays.len() {
            text += &format!("const Array array{array} = launch->arrays[{array}];\n");
        }
        for (position, &id) in self.code.setup.iter().enumerate() {
            // Constants are written out, so that the compiler can use them. The host computes the rest.
            let value = match (self.code.nodes[id], self.code.types[id]) {
                (Node::Real(bits), _) => format!("from_bits({bits:#x}u)"),
                (Node::Int(value), _) => format!("(int64_t){value:#x}u"),
                (Node::Bool(value), _) => value.to_string(),
                (_, Type::Real) => format!("launch->setup[{position}].real"),
                (_, Type::Int) => format!("launch->setup[{position}].integer"),
                (_, Type::Bool) => format!("launch->setup[{position}].truth"),
                _ => return None,
            };
            text += &self.define(id, &value)?;
        }
        Some(text)
    }

    /// Gives a new worker its slice of an array.
    fn slice(&self, array: ArrayId) -> Option<String> {
        let info = self.code.arrays[array];
        let (slice, cell) = (format!("worker->slice{array}"), cell_name(info.cell)?);
        let first = format!("({cell} *)array{array}.data");
        match info.storage {
            Storage::Input | Storage::Output => {
                Some(format!("{slice} = {first} + slice_start(array{array}, lane, item);\n"))
            }
            Storage::Scratch(len) => Some(format!(
                "{slice} = {first} + slot * {len};\n__builtin_memset({slice}, 0, {len} * sizeof({cell}));\n"
            )),
            _ => None,
        }
    }

    fn block(&mut self, block: &[Statement]) -> Option<String> {
        block.iter().map(|statement| self.statement(statement)).collect()
    }

    fn statement(&mut self, statement: &Statement) -> Option<String> {
        Some(match *statement {
            Statement::Define(id) => {
                let value = self.value(id)?;
                self.define(id, &value)?
            }
            Statement::Assign(variable, id) => format!("{} = {};\n", self.variable(variable), self.node(id)),
            Statement::Store { array, index, value } => {
                let (index, value) = (self.node(index), self.node(value));
                format!("if (IS_INSIDE(array{array}, {index})) worker->slice{array}[{index}] = {value};\n")
            }
            Statement::If(condition, ref body) => {
                format!("if ({}) {{\n{}}}\n", self.node(condition), self.block(body)?)
            }
            Statement::While(Loop { flag, ref body, .. }) => {
                format!("while ({}) {{\n{}}}\n", self.variable(flag), self.block(body)?)
            }
            _ => return None,
        })
    }

    fn define(&self, id: NodeId, value: &str) -> Option<String> {
        if self.carried_nodes.contains(&id) {
            return Some(format!("{} = {value};\n", self.node(id)));
        }
        Some(format!("const {} n{id} = {value};\n", type_name(self.code.types[id])?))
    }

    fn value(&mut self, id: NodeId) -> Option<String> {
        Some(match self.code.nodes[id] {
            Node::Lane => "(int64_t)worker->lane".into(),
            Node::Item => "(int64_t)worker->item".into(),
            Node::Faulted => "worker->faulted".into(),
            Node::Read(variable) => self.variable(variable),
            Node::Load(array, index) => {
                let index = self.node(index);
                let missing = if self.code.types[id] == Type::Real { "(real)__builtin_nan(\"\")" } else { "0" };
                format!("IS_INSIDE(array{array}, {index}) ? worker->slice{array}[{index}] : {missing}")
            }
            Node::Apply(op, operands) => self.operation(op, operands)?,
            _ => return None,
        })
    }

    fn operation(&mut self, op: Op, operands: [NodeId; 3]) -> Option<String> {
        let [a, b, c] = operands.map(|id| self.node(id));
        Some(match op {
            Op::Neg => format!("-{a}"),
            Op::Abs => format!("FOR_REAL(__builtin_fabs)({a})"),
            Op::Sqrt => format!("FOR_REAL(__builtin_sqrt)({a})"),
            Op::Floor => format!("FOR_REAL(__builtin_floor)({a})"),
            Op::RoughRecip => format!("1 / {a}"),
            Op::Add => format!("{a} + {b}"),
            Op::Sub => format!("{a} - {b}"),
            Op::Mul => format!("{a} * {b}"),
            Op::Div => format!("{a} / {b}"),
            Op::MulOrZero => format!("{a} == 0 || {b} == 0 ? 0 : {a} * {b}"),
            Op::Min => format!("{a} < {b} || {a} != {a} ? {a} : {b}"),
            Op::Max => format!("{a} > {b} || {a} != {a} ? {a} : {b}"),
            Op::MulAdd => format!("FOR_REAL(__builtin_fma)({a}, {b}, {c})"),
            Op::MulSub => format!("FOR_REAL(__builtin_fma)({a}, {b}, -{c})"),
            Op::NegMulAdd => format!("FOR_REAL(__builtin_fma)(-{a}, {b}, {c})"),
            Op::Less | Op::IntLess => format!("{a} < {b}"),
            Op::LessEqual => format!("{a} <= {b}"),
            Op::Equal | Op::IntEqual => format!("{a} == {b}"),
            Op::Select | Op::IntSelect => format!("{a} ? {b} : {c}"),
            // Signed overflow is undefined in C, and unsigned arithmetic wraps.
            Op::IntAdd => format!("(int64_t)((uint64_t){a} + (uint64_t){b})"),
            Op::IntSub => format!("(int64_t)((uint64_t){a} - (uint64_t){b})"),
            Op::IntMul => format!("(int64_t)((uint64_t){a} * (uint64_t){b})"),
            Op::IntDiv => format!("{b} > 0 ? {a} / {b} : 0"),
            Op::ToReal => format!("(real){a}"),
            Op::ToInt => format!("to_int({a})"),
            Op::And => format!("{a} & {b}"),
            Op::Or => format!("{a} | {b}"),
            Op::Not => format!("!{a}"),
            // C's library would round `exp` and the like differently from the portable body, and a lane's
            // bits would then depend on whether its launch was compiled. So the host computes them.
            _ if self.is_real_function(op, operands) => {
                self.host_operations.push(op);
                format!("launch->apply(launch->host, {}, {a}, {b})", self.host_operations.len() - 1)
            }
            _ => return None,
        })
    }

    /// Whether an operation takes one or two reals, and gives a real.
    fn is_real_function(&self, op: Op, operands: [NodeId; 3]) -> bool {
        op.arity() <= 2 && op.result() == Type::Real && operands.iter().all(|&id| self.code.types[id] == Type::Real)
    }
}

#[cfg(test)]
mod tests {
    use la_core::program::build::{Interface, Program};

    use super::*;

    #[test]
    fn no_name_reaches_the_source() {
        let text = |[array, uniform]: [&'static str; 2], factor: f64| {
            let mut interface = Interface::new();
            let (array, uniform) = (interface.output(array), interface.uniform(uniform));
            let program = Program::build(&interface, |b| array.set(0, uniform.get() * b.lane().to_real() * factor));
            generate(program.unwrap().code(), ScalarKind::F64).unwrap().text
        };
        assert_eq!(text(["y */ @WORKER@", "\"x\"\n#error"], 2.5), text(["y", "x"], 2.5));
        assert_ne!(text(["y", "x"], 2.6), text(["y", "x"], 2.5));
    }
}
