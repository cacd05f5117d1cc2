//! A whole lane program as the source of a kernel.

use std::fmt::Write;

use la_core::ScalarKind;
use la_core::program::ir::{Code, Loop, Node, NodeId, Statement};

use super::runs::{Member, runs};
use crate::program::size::statements;
use crate::program::source::{Bindings, emit, expression, fill, type_name};
use crate::runtime::Source;

/// A larger program wants every register that a thread can have.
const MOST_STATEMENTS_IN_REGISTERS: usize = 4000;

/// A kernel, and what its launches need to know.
pub(in crate::program) struct Generated {
    pub source: Source,
    /// Words of workspace for each worker: its scratch, then its saved state.
    pub words: usize,
    pub has_main_loop: bool,
    /// Statements in one round of the main loop.
    pub round_size: usize,
}

struct Writer<'a> {
    code: &'a Code,
    scalar: ScalarKind,
    /// Nodes that are declared ahead of the prologue, since they outlive it.
    declared: Vec<bool>,
}

/// The kernel of a program, or `None` if it has a type, array, statement or operation that is not known here.
pub(in crate::program) fn generate(code: &Code, scalar: ScalarKind) -> Option<Generated> {
    let mut writer = Writer { code, scalar, declared: vec![false; code.nodes.len()] };
    let Bindings { parameters, slices: mut declarations, clear: mut prologue, scratch_words: mut words } =
        Bindings::new(code)?;
    let (mut save, mut restore) = (String::new(), String::new());
    for &id in &code.setup {
        writer.define(&mut declarations, id, None)?;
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
        .define("IS_LARGE", u8::from(statements(code) > MOST_STATEMENTS_IN_REGISTERS));
    Some(Generated { source, words, has_main_loop: code.iteration.is_some(), round_size: body.lines().count() })
}

impl Writer<'_> {
    fn block(&self, block: &[Statement]) -> Option<String> {
        let (mut text, runs) = (String::new(), runs(self.code, block));
        for statement in block {
            match statement {
                Statement::Define(id) => self.define(&mut text, *id, runs.get(id))?,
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

    fn define(&self, text: &mut String, id: NodeId, member: Option<&Member>) -> Option<()> {
        let (node, kind) = (self.code.nodes[id], self.code.types[id]);
        let value = match (node, member) {
            (Node::Load(array, index), Some(&Member { first, position, len })) => {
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
            emit!(text, "const {} n{id} = {value};", type_name(kind)?);
        }
        Some(())
    }
}
