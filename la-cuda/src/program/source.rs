//! CUDA source for a lane program. Names in it are numbered here, so no text of a user's gets in.

use std::fmt::Write;

use la_core::ScalarKind;
use la_core::program::ir::{Cell, Code, Loop, Node, NodeId, Op, Statement, Storage, Type};

use crate::runtime::Source;

/// A kernel, and what its launches need to know.
pub(super) struct Generated {
    pub source: Source,
    /// Words of workspace for each worker: its scratch, then its saved state.
    pub words: usize,
    /// Statements in one round of the main loop.
    pub round_size: usize,
}

struct Writer<'a> {
    code: &'a Code,
    is_double: bool,
    /// Nodes that are declared ahead of the prologue, since they outlive it.
    declared: Vec<bool>,
}

fn type_name(kind: Type) -> Option<&'static str> {
    match kind {
        Type::Real => Some("real"),
        Type::Int => Some("i64"),
        Type::Bool => Some("bool"),
        _ => None,
    }
}

/// Appends a formatted line.
macro_rules! emit {
    ($text:expr, $($format:tt)*) => {
        writeln!($text, $($format)*).expect("a String takes any text")
    };
}

/// The kernel of a program, or `None` if it has a type, array, statement or operation that is not known here.
pub(super) fn generate(code: &Code, scalar: ScalarKind) -> Option<Generated> {
    let is_double = scalar == ScalarKind::F64;
    let mut writer = Writer { code, is_double, declared: vec![false; code.nodes.len()] };
    let [mut parameters, mut declarations, mut prologue, mut save, mut restore]: [String; 5] = Default::default();
    for (k, uniform) in code.uniforms.iter().enumerate() {
        emit!(parameters, ", {} uniform{k}", type_name(uniform.kind)?);
    }
    let mut words = 0;
    for (k, array) in code.arrays.iter().enumerate() {
        let cell = match array.cell {
            Cell::Real => "real",
            Cell::I32 => "int",
            Cell::U32 => "u32",
            Cell::I64 => "i64",
            Cell::Mask => "unsigned char",
            _ => return None,
        };
        let value = type_name(array.cell.value_type())?;
        let constant = match array.storage {
            Storage::Input => "const ",
            Storage::Output | Storage::Scratch(_) => "",
            _ => return None,
        };
        let slice = format!("const Slice<{constant}{cell}, {value}> a{k}");
        if let Storage::Scratch(len) = array.storage {
            emit!(declarations, "{slice}{{({cell} *)window.row({words}) + place, {len}, window.pitch}};");
            emit!(prologue, "a{k}.clear();");
            words += len;
        } else {
            emit!(parameters, ", const Bound<{constant}{cell}> b{k}");
            emit!(declarations, "{slice}{{b{k}.lanes.lane(lane) + item * b{k}.item_stride, b{k}.len, 1}};");
        }
    }
    for &id in &code.setup {
        writer.define(&mut declarations, id)?;
    }
    for (k, &kind) in code.variables.iter().enumerate() {
        emit!(declarations, "{} v{k};", type_name(kind)?);
    }
    for &id in &code.carried.nodes {
        emit!(declarations, "{} n{id};", type_name(code.types[id])?);
        writer.declared[id] = true;
    }
    if code.iteration.is_some() {
        let nodes = code.carried.nodes.iter().map(|id| format!("n{id}"));
        let variables = code.carried.variables.iter().map(|k| format!("v{k}"));
        for name in nodes.chain(variables).chain(["faulted".into()]) {
            emit!(save, "window.row({words})[place] = to_word({name});");
            emit!(restore, "from_word({name}, window.row({words})[place]);");
            words += 1;
        }
    }
    prologue += &writer.block(&code.prologue)?;
    let body = writer.block(code.body())?;
    let flag = code.iteration.as_ref().map_or("false".into(), |main| format!("v{}", main.flag));
    let mut kernel = include_str!("kernel.cu").to_owned();
    for (name, text) in [
        ("@PARAMETERS@", &parameters),
        ("@FLAG@", &flag),
        ("@DECLARATIONS@", &declarations),
        ("@RESTORE@", &restore),
        ("@SAVE@", &save),
        ("@EPILOGUE@", &writer.block(&code.epilogue)?),
        ("@PROLOGUE@", &prologue),
        ("@BODY@", &body),
    ] {
        kernel = kernel.replace(name, text);
    }
    let source = Source::generated("program/kernel.cu", kernel)
        .header("program/prelude.cuh", include_str!("prelude.cuh"))
        .define("HAS_MAIN_LOOP", u8::from(code.iteration.is_some()));
    let source = if is_double { source.scalar::<f64>() } else { source.scalar::<f32>() };
    Some(Generated { source, words, round_size: body.lines().count() })
}

impl Writer<'_> {
    fn block(&self, block: &[Statement]) -> Option<String> {
        let mut text = String::new();
        for statement in block {
            match statement {
                Statement::Define(id) => self.define(&mut text, *id)?,
                Statement::Assign(variable, id) => emit!(text, "v{variable} = n{id};"),
                Statement::Store { array, index, value } => {
                    emit!(text, "a{array}.store(n{index}, n{value}, faulted);");
                }
                Statement::If(id, body) => emit!(text, "if (n{id}) {{\n{}}}", self.block(body)?),
                Statement::While(Loop { flag, body, .. }) => {
                    emit!(text, "while (v{flag}) {{\n{}}}", self.block(body)?);
                }
                _ => return None,
            }
        }
        Some(text)
    }

    fn real(&self, value: f64) -> String {
        let narrow = value as f32;
        match self.is_double {
            true if value.is_finite() => format!("{value:e}"),
            true => format!("__longlong_as_double((i64){:#x}ULL)", value.to_bits()),
            false if narrow.is_finite() => format!("{narrow:e}f"),
            false => format!("__uint_as_float({:#x}U)", narrow.to_bits()),
        }
    }

    fn define(&self, text: &mut String, id: NodeId) -> Option<()> {
        let kind = self.code.types[id];
        let value = match self.code.nodes[id] {
            Node::Real(bits) => self.real(f64::from_bits(bits)),
            Node::Int(value) => format!("(i64){}ULL", value as u64),
            Node::Bool(value) => value.to_string(),
            Node::Uniform(k) => format!("uniform{k}"),
            Node::Length(array) => format!("(i64)a{array}.len"),
            Node::Lane => "(i64)lane".into(),
            Node::Item => "(i64)item".into(),
            Node::Faulted => "faulted".into(),
            Node::Read(variable) => format!("v{variable}"),
            Node::Load(array, index) => {
                let missing = if kind == Type::Real { self.real(f64::NAN) } else { "0".into() };
                format!("a{array}.load(n{index}, {missing}, faulted)")
            }
            Node::Apply(op, operands) => operation(op, operands)?,
            _ => return None,
        };
        if self.declared[id] {
            emit!(text, "n{id} = {value};");
        } else {
            emit!(text, "const {} n{id} = {value};", type_name(kind)?);
        }
        Some(())
    }
}

fn operation(op: Op, [a, b, c]: [NodeId; 3]) -> Option<String> {
    let function = match op {
        Op::Abs => "fabs",
        Op::Sqrt => "sqrt",
        Op::Floor => "floor",
        Op::Exp => "exp",
        Op::ExpM1 => "expm1",
        Op::Log => "log",
        Op::Log1p => "log1p",
        Op::Sin => "sin",
        Op::Cos => "cos",
        Op::Tan => "tan",
        Op::Atan => "atan",
        Op::Tanh => "tanh",
        Op::Log2 => "log2",
        Op::Log10 => "log10",
        Op::Asin => "asin",
        Op::Acos => "acos",
        Op::Sinh => "sinh",
        Op::Cosh => "cosh",
        Op::Asinh => "asinh",
        Op::Acosh => "acosh",
        Op::Atanh => "atanh",
        Op::Erf => "erf",
        Op::Erfc => "erfc",
        Op::Atan2 => "atan2",
        Op::Gamma => "tgamma",
        Op::LogGamma => "lgamma",
        Op::MulOrZero => "mul_or_zero",
        Op::RoughRecip => "rough_recip",
        Op::RoughLog2 => "rough_log2",
        Op::RoughExp2 => "rough_exp2",
        Op::Add => "add",
        Op::Sub => "sub",
        Op::Mul => "mul",
        Op::Pow => "pow",
        Op::Min => "smaller",
        Op::Max => "larger",
        Op::MulAdd => "fma",
        Op::ToInt => "to_int",
        Op::Neg => return Some(format!("-n{a}")),
        Op::Div => return Some(format!("n{a} / n{b}")),
        Op::MulSub => return Some(format!("fma(n{a}, n{b}, -n{c})")),
        Op::NegMulAdd => return Some(format!("fma(-n{a}, n{b}, n{c})")),
        Op::Less | Op::IntLess => return Some(format!("n{a} < n{b}")),
        Op::LessEqual => return Some(format!("n{a} <= n{b}")),
        Op::Equal | Op::IntEqual => return Some(format!("n{a} == n{b}")),
        Op::Select | Op::IntSelect => return Some(format!("n{a} ? n{b} : n{c}")),
        Op::IntAdd => return Some(format!("(i64)((u64)n{a} + (u64)n{b})")),
        Op::IntSub => return Some(format!("(i64)((u64)n{a} - (u64)n{b})")),
        Op::IntMul => return Some(format!("(i64)((u64)n{a} * (u64)n{b})")),
        Op::IntDiv => return Some(format!("n{b} > 0 ? n{a} / n{b} : 0")),
        Op::ToReal => return Some(format!("(real)n{a}")),
        Op::And => return Some(format!("n{a} && n{b}")),
        Op::Or => return Some(format!("n{a} || n{b}")),
        Op::Not => return Some(format!("!n{a}")),
        _ => return None,
    };
    let arguments = [a, b, c].map(|id| format!("n{id}"));
    Some(format!("{function}({})", arguments[..op.arity()].join(", ")))
}
