//! CUDA source for the parts of a lane program. Names in it are numbered here, so no text of a user's gets in.

use std::fmt::Write;

use la_core::ScalarKind;
use la_core::program::ir::{Cell, Code, Node, NodeId, Op, Storage, Type};

use crate::runtime::Source;

pub(super) fn type_name(kind: Type) -> Option<&'static str> {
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

pub(super) use emit;

/// A kernel from its frame, in which each name between @ signs is replaced by its part.
pub(super) fn fill(name: &'static str, frame: &str, parts: &[(&str, &str)], scalar: ScalarKind) -> Source {
    let text = parts.iter().fold(frame.to_owned(), |text, (name, part)| text.replace(name, part));
    let source = Source::generated(name, text).header("program/prelude.cuh", include_str!("prelude.cuh"));
    if scalar == ScalarKind::F64 { source.scalar::<f64>() } else { source.scalar::<f32>() }
}

/// How a kernel reaches a program's uniforms and arrays.
#[derive(Default)]
pub(super) struct Bindings {
    /// The kernel's parameters after its first: the uniforms, then the bound arrays.
    pub parameters: String,
    /// A worker's slice of each array.
    pub slices: String,
    /// Clears its scratch.
    pub clear: String,
    pub scratch_words: usize,
}

impl Bindings {
    pub fn new(code: &Code, repeats_lanes: bool) -> Option<Self> {
        let mut bindings = Self::default();
        let Self { parameters, slices, clear, scratch_words } = &mut bindings;
        for (k, uniform) in code.uniforms.iter().enumerate() {
            emit!(parameters, ", {} uniform{k}", type_name(uniform.kind)?);
        }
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
                emit!(slices, "{slice}{{({cell} *)window.row({scratch_words}) + place, {len}, window.pitch, false}};");
                emit!(clear, "a{k}.clear();");
                *scratch_words += len;
            } else {
                emit!(parameters, ", const Bound<{constant}{cell}> b{k}");
                emit!(slices, "{slice} = b{k}.slice<{value}, {repeats_lanes}, {}>(lane, item);", array.least_len);
            }
        }
        Some(bindings)
    }
}

fn real(value: f64, scalar: ScalarKind) -> String {
    let narrow = value as f32;
    match scalar == ScalarKind::F64 {
        true if value.is_finite() => format!("{value:e}"),
        true => format!("__longlong_as_double((i64){:#x}ULL)", value.to_bits()),
        false if narrow.is_finite() => format!("{narrow:e}f"),
        false => format!("__uint_as_float({:#x}U)", narrow.to_bits()),
    }
}

/// The value of a node of this type, in which node `k` is called `nk`. `None` if it is not known here.
pub(super) fn expression(node: Node, kind: Type, scalar: ScalarKind) -> Option<String> {
    Some(match node {
        Node::Real(bits) => real(f64::from_bits(bits), scalar),
        Node::Int(value) => format!("(i64){}ULL", value as u64),
        Node::Bool(value) => value.to_string(),
        Node::Uniform(k) => format!("uniform{k}"),
        Node::Length(array) => format!("(i64)a{array}.len"),
        Node::Lane => "(i64)lane".into(),
        Node::Item => "(i64)item".into(),
        Node::Faulted => "faulted".into(),
        Node::Read(variable) => format!("v{variable}"),
        Node::Load(array, index) => {
            let missing = if kind == Type::Real { real(f64::NAN, scalar) } else { "0".into() };
            format!("a{array}.load(n{index}, {missing}, faulted)")
        }
        Node::Apply(op, operands) => operation(op, operands)?,
        _ => return None,
    })
}

fn operation(op: Op, [a, b, c]: [NodeId; 3]) -> Option<String> {
    let function = match op {
        Op::Abs => "fabs",
        Op::Sqrt => "sqrt",
        Op::Floor => "floor",
        Op::Exp => "exponential",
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
