//! C source for a lane program. Every name in it is numbered here, so no text of a user's gets in.
//!
//! Each function gives `None` for a variant that it does not know, and the launch is then handed back.

use la_core::ScalarKind;
use la_core::program::ir::{ArrayId, Cell, Code, Loop, Node, NodeId, Op, Statement, Storage, Type};

/// A program as C.
pub(super) struct Source {
    pub text: String,
    /// The operations that the text asks the host to compute, by their positions here.
    pub host_operations: Vec<Op>,
}

pub(super) fn generate(code: &Code, scalar: ScalarKind) -> Option<Source> {
    let real = match scalar {
        ScalarKind::F32 => "float",
        ScalarKind::F64 => "double",
        _ => return None,
    };
    let mut writer = Writer { code, lines: Vec::new(), host_operations: Vec::new() };
    writer.setup()?;
    let setup = std::mem::take(&mut writer.lines).join("\n");
    writer.worker()?;
    let frame = include_str!("frame.c");
    let text = frame.replace("@REAL@", real).replace("@SETUP@", &setup).replace("@WORKER@", &writer.lines.join("\n"));
    Some(Source { text, host_operations: writer.host_operations })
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

/// Node 7 is called `n7`, variable 7 `v7`, array 7 `array7`, and the worker's slice of it `slice7`.
struct Writer<'a> {
    code: &'a Code,
    lines: Vec<String>,
    host_operations: Vec<Op>,
}

impl Writer<'_> {
    /// Declares what all workers share.
    fn setup(&mut self) -> Option<()> {
        for array in 0..self.code.arrays.len() {
            self.lines.push(format!("const Array array{array} = launch->arrays[{array}];"));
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
            self.declare(id, &value)?;
        }
        Some(())
    }

    /// Writes all that one worker does.
    fn worker(&mut self) -> Option<()> {
        let code = self.code;
        for array in 0..code.arrays.len() {
            self.slice(array)?;
        }
        for (variable, &kind) in code.variables.iter().enumerate() {
            self.lines.push(format!("{} v{variable};", type_name(kind)?));
        }
        self.block(&code.prologue)?;
        if let Some(Loop { flag, body, .. }) = &code.iteration {
            self.nested(format!("while (v{flag}) {{ TICK();"), body)?;
        }
        self.block(&code.epilogue)
    }

    fn slice(&mut self, array: ArrayId) -> Option<()> {
        let info = self.code.arrays[array];
        let cell = cell_name(info.cell)?;
        let start = format!("({cell} *)array{array}.data + slice_start(array{array}, lane, item)");
        self.lines.push(format!("{cell} *const slice{array} = {start};"));
        match info.storage {
            Storage::Input | Storage::Output => {}
            // Each worker in turn has the same scratch.
            Storage::Scratch(len) => {
                self.lines.push(format!("__builtin_memset(slice{array}, 0, {len} * sizeof({cell}));"))
            }
            _ => return None,
        }
        Some(())
    }

    fn block(&mut self, block: &[Statement]) -> Option<()> {
        for statement in block {
            match statement {
                Statement::Define(id) => {
                    let value = self.value(*id)?;
                    self.declare(*id, &value)?;
                }
                Statement::Assign(variable, id) => self.lines.push(format!("v{variable} = n{id};")),
                Statement::Store { array, index, value } => {
                    self.lines
                        .push(format!("if (IS_INSIDE(array{array}, n{index})) slice{array}[n{index}] = n{value};"));
                }
                Statement::If(condition, body) => self.nested(format!("if (n{condition}) {{"), body)?,
                Statement::While(Loop { flag, body, .. }) => self.nested(format!("while (v{flag}) {{"), body)?,
                _ => return None,
            }
        }
        Some(())
    }

    fn nested(&mut self, opening: String, body: &[Statement]) -> Option<()> {
        self.lines.push(opening);
        self.block(body)?;
        self.lines.push("}".into());
        Some(())
    }

    fn declare(&mut self, id: NodeId, value: &str) -> Option<()> {
        self.lines.push(format!("const {} n{id} = {value};", type_name(self.code.types[id])?));
        Some(())
    }

    fn value(&mut self, id: NodeId) -> Option<String> {
        Some(match self.code.nodes[id] {
            Node::Lane => "(int64_t)lane".into(),
            Node::Item => "(int64_t)item".into(),
            Node::Faulted => "faulted".into(),
            Node::Read(variable) => format!("v{variable}"),
            Node::Load(array, index) => {
                let missing = if self.code.types[id] == Type::Real { "(real)__builtin_nan(\"\")" } else { "0" };
                format!("IS_INSIDE(array{array}, n{index}) ? slice{array}[n{index}] : {missing}")
            }
            Node::Apply(op, operands) => self.operation(op, operands)?,
            _ => return None,
        })
    }

    fn operation(&mut self, op: Op, operands: [NodeId; 3]) -> Option<String> {
        let [a, b, c] = operands.map(|id| format!("n{id}"));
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
