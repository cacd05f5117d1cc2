//! A whole lane program as the source of a kernel.

use std::fmt::Write;

use la_core::ScalarKind;
use la_core::program::ir::{Code, Loop, Node, NodeId, Statement};

use super::parking::Parking;
use super::runs::{Member, runs};
use crate::program::size::statements;
use crate::program::source::{Bindings, emit, expression, fill, type_name};
use crate::runtime::Source;

/// A larger program wants every register that a thread can have.
const MOST_STATEMENTS_IN_REGISTERS: usize = 4000;
/// Unrolling a loop of more statements than this gains less than its code costs in the instruction cache.
const LONGEST_UNROLLED: usize = 40;

/// A kernel, and what its launches need to know.
pub(in crate::program) struct Generated {
    pub source: Source,
    /// Words of workspace for each worker: its scratch, then its saved state.
    pub words: usize,
    pub has_main_loop: bool,
    /// Bytes of shared memory for each worker.
    pub shared_bytes: usize,
    /// Statements in one round of the main loop.
    pub round_size: usize,
}

struct Writer<'a> {
    code: &'a Code,
    scalar: ScalarKind,
    /// Nodes that are declared ahead of the prologue, since they outlive it.
    declared: Vec<bool>,
    parking: Parking,
}

/// What a kernel is compiled for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(in crate::program) struct Target {
    pub scalar: ScalarKind,
    /// The most shared memory that a worker may take.
    pub shared_bytes: usize,
    /// Whether some array has a lane for several of the launch's. Finding it takes a division, and registers.
    pub repeats_lanes: bool,
}

/// The kernel of a program, or `None` if it has a type, array, statement or operation that is not known here.
pub(in crate::program) fn generate(code: &Code, target: Target) -> Option<Generated> {
    let Target { scalar, shared_bytes, repeats_lanes } = target;
    let parking = Parking::new(code, scalar);
    let (parked, bytes_each) = (parking.variables.len(), parking.bytes_each);
    let is_shared = parked * bytes_each <= shared_bytes;
    let mut writer = Writer { code, scalar, declared: vec![false; code.nodes.len()], parking };
    let Bindings { parameters, slices: mut declarations, clear: mut prologue, scratch_words: mut words } =
        Bindings::new(code, repeats_lanes)?;
    let (mut save, mut restore) = (String::new(), String::new());
    for &id in &code.setup {
        writer.define(&mut declarations, id, Form::Plain)?;
    }
    for (place, k) in writer.parking.variables.iter().enumerate() {
        emit!(declarations, "real &v{k} = parked[{place} * PARKED_PITCH];");
    }
    for (k, &kind) in code.variables.iter().enumerate().filter(|(k, _)| !writer.parking.variables.contains(k)) {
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
    let epilogue = writer.block(&code.epilogue)?;
    let parts = [
        ("@PARAMETERS@", parameters.as_str()),
        ("@FLAG@", &flag),
        ("@DECLARATIONS@", &declarations),
        ("@RESTORE@", &restore),
        ("@SAVE@", &save),
        ("@EPILOGUE@", &epilogue),
        ("@PROLOGUE@", &prologue),
        ("@BODY@", &body),
    ];
    let source = fill("program/thread/kernel.cu", include_str!("kernel.cu"), &parts, scalar)
        .define("HAS_MAIN_LOOP", u8::from(code.iteration.is_some()))
        .define("PARKED", parked)
        .define("PARKS_IN_SHARED_MEMORY", u8::from(is_shared))
        .define("IS_LARGE", u8::from(statements(code) > MOST_STATEMENTS_IN_REGISTERS));
    let (has_main_loop, shared_bytes) = (code.iteration.is_some(), if is_shared { parked * bytes_each } else { 0 });
    Some(Generated { source, words, has_main_loop, shared_bytes, round_size: body.lines().count() })
}

/// How a node gets its value.
#[derive(Clone, Copy)]
enum Form {
    Plain,
    InRun(Member),
    Alias,
}

impl Writer<'_> {
    fn block(&self, block: &[Statement]) -> Option<String> {
        let (mut text, runs, aliases) = (String::new(), runs(self.code, block), self.parking.aliases(self.code, block));
        let form = |id: &NodeId| match runs.get(id) {
            Some(&member) => Form::InRun(member),
            None if aliases.contains(id) => Form::Alias,
            None => Form::Plain,
        };
        for statement in block {
            match statement {
                Statement::Define(id) => self.define(&mut text, *id, form(id))?,
                Statement::Assign(variable, id) => emit!(text, "v{variable} = n{id};"),
                Statement::Store { array, index, value } => {
                    emit!(text, "a{array}.store(n{index}, n{value}, faulted);");
                }
                Statement::If(id, body) => emit!(text, "if (n{id}) {{\n{}}}", self.block(body)?),
                Statement::While(Loop { flag, body, .. }) => {
                    let fence = if self.parking.is_changed_in(body) { "keep_in_memory(parked);\n" } else { "" };
                    if body.len() > LONGEST_UNROLLED {
                        emit!(text, "#pragma unroll 1");
                    }
                    emit!(text, "while (v{flag}) {{\n{fence}{}}}", self.block(body)?);
                }
                _ => return None,
            }
        }
        Some(text)
    }

    fn define(&self, text: &mut String, id: NodeId, form: Form) -> Option<()> {
        let (node, kind) = (self.code.nodes[id], self.code.types[id]);
        let value = match (node, form) {
            (Node::Load(array, index), Form::InRun(Member { first, position, len })) => {
                if position == 0 {
                    emit!(text, "const Run<{len}> run{first}(a{array}, n{index}, faulted);");
                }
                format!("run{first}.values[{position}]")
            }
            _ => expression(node, kind, self.scalar)?,
        };
        if self.declared[id] {
            emit!(text, "n{id} = {value};");
        } else {
            let reference = if matches!(form, Form::Alias) { "&" } else { "" };
            emit!(text, "const {} {reference}n{id} = {value};", type_name(kind)?);
        }
        Some(())
    }
}
