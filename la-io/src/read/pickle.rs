//! The pickle in a PyTorch file, read as a description of tensors. Nothing in it is called or imported.
//!
//! Only a dictionary from names to tensors is accepted. Objects refer to each other by position, so each opcode adds at
//! most one, however often the pickle reuses it.

use std::collections::HashMap;

use super::Dtype;

type Result<T> = std::result::Result<T, String>;

const MAX_AXES: usize = 32;

/// Where a tensor lies in its storage, counting values.
#[derive(Clone, Debug)]
pub(super) struct Tensor {
    pub storage: String,
    pub dtype: Dtype,
    pub offset: usize,
    pub shape: Vec<usize>,
    pub strides: Vec<usize>,
}

/// The globals that a pickle of tensors names.
#[derive(Clone, Copy)]
enum Global {
    OrderedDict,
    RebuildTensor,
    RebuildParameter,
    Storage(Dtype),
}

enum Object<'a> {
    /// `None` or a truth value, which no tensor's values depend on.
    Flag,
    Int(i64),
    Text(&'a str),
    Tuple(Vec<usize>),
    /// Keys and values in turn.
    Dict(Vec<usize>),
    Global(Global),
    Storage {
        key: &'a str,
        dtype: Dtype,
    },
    Tensor(Box<Tensor>),
}

#[derive(Default)]
struct Machine<'a> {
    unread: &'a [u8],
    objects: Vec<Object<'a>>,
    stack: Vec<usize>,
    marks: Vec<usize>,
    memo: HashMap<usize, usize>,
}

fn malformed() -> String {
    "its description of the tensors is malformed or truncated".into()
}

fn global(module: &str, name: &str) -> Result<Global> {
    Ok(match (module, name) {
        ("collections", "OrderedDict") => Global::OrderedDict,
        ("torch._utils", "_rebuild_tensor_v2") => Global::RebuildTensor,
        ("torch._utils", "_rebuild_parameter") => Global::RebuildParameter,
        ("torch", "HalfStorage") => Global::Storage(Dtype::F16),
        ("torch", "BFloat16Storage") => Global::Storage(Dtype::Bf16),
        ("torch", "FloatStorage") => Global::Storage(Dtype::F32),
        ("torch", "DoubleStorage") => Global::Storage(Dtype::F64),
        ("torch", "IntStorage") => Global::Storage(Dtype::Int(4)),
        ("torch", "LongStorage") => Global::Storage(Dtype::Int(8)),
        _ => {
            let named: String = format!("{module}.{name}").escape_debug().take(80).collect();
            return Err(format!("it names `{named}`, but only tensors are read: save a model's state_dict()"));
        }
    })
}

/// The tensors of a pickled dictionary, in its order.
pub(super) fn tensors(pickle: &[u8]) -> Result<Vec<(String, Tensor)>> {
    let mut machine = Machine { unread: pickle, ..Machine::default() };
    let root = machine.run()?;
    let Object::Dict(entries) = &machine.objects[root] else { return Err("it is not a dictionary of tensors".into()) };
    let entry = |&[key, value]: &[usize; 2]| match (&machine.objects[key], &machine.objects[value]) {
        (&Object::Text(name), Object::Tensor(tensor)) => Ok((name.to_owned(), Tensor::clone(tensor))),
        (Object::Text(name), _) => Err(format!("`{}` is not a tensor", name.escape_debug())),
        _ => Err(malformed()),
    };
    entries.as_chunks().0.iter().map(entry).collect()
}

impl<'a> Machine<'a> {
    fn bytes(&mut self, count: usize) -> Result<&'a [u8]> {
        self.unread.split_off(..count).ok_or_else(malformed)
    }

    /// A little-endian number of this many bytes, which is at most 4.
    fn unsigned(&mut self, count: usize) -> Result<usize> {
        Ok(self.bytes(count)?.iter().rev().fold(0, |number, &byte| number << 8 | usize::from(byte)))
    }

    fn signed(&mut self, count: usize) -> Result<i64> {
        let bytes = self.bytes(count).ok().filter(|_| count <= 8).ok_or_else(malformed)?;
        let sign = if bytes.last().is_some_and(|&byte| byte >= 0x80) { -1 } else { 0 };
        Ok(bytes.iter().rev().fold(sign, |number, &byte| number << 8 | i64::from(byte)))
    }

    /// Names are short, and are copied for each tensor.
    fn text(&mut self, count: usize) -> Result<&'a str> {
        let text = std::str::from_utf8(self.bytes(count)?).map_err(|_| malformed())?;
        if count <= 256 { Ok(text) } else { Err("it holds a name of over 256 bytes".into()) }
    }

    fn line(&mut self) -> Result<&'a str> {
        let line = self.text(self.unread.iter().position(|&byte| byte == b'\n').ok_or_else(malformed)?)?;
        self.bytes(1).map(|_| line)
    }

    fn top(&self) -> Result<usize> {
        self.stack.last().copied().ok_or_else(malformed)
    }

    fn pop(&mut self, count: usize) -> Result<Vec<usize>> {
        Ok(self.stack.split_off(self.stack.len().checked_sub(count).ok_or_else(malformed)?))
    }

    fn pop_to_mark(&mut self) -> Result<Vec<usize>> {
        let count = self.marks.pop().and_then(|mark| self.stack.len().checked_sub(mark));
        self.pop(count.ok_or_else(malformed)?)
    }

    fn stack_global(&mut self) -> Result<Global> {
        let names = self.pop(2)?;
        match (&self.objects[names[0]], &self.objects[names[1]]) {
            (Object::Text(module), Object::Text(name)) => global(module, name),
            _ => Err(malformed()),
        }
    }

    /// Runs to the end, and returns the object that is left. The opcodes have the names that Python's `pickle` gives them.
    fn run(&mut self) -> Result<usize> {
        loop {
            let made = match self.bytes(1)?[0] {
                // STOP
                b'.' => return self.top(),
                // NONE, NEWTRUE, NEWFALSE
                b'N' | 0x88 | 0x89 => Object::Flag,
                // BININT1, BININT2, BININT, LONG1
                b'K' => Object::Int(self.unsigned(1)? as i64),
                b'M' => Object::Int(self.unsigned(2)? as i64),
                b'J' => Object::Int(self.signed(4)?),
                0x8a => self.unsigned(1).and_then(|count| self.signed(count)).map(Object::Int)?,
                // SHORT_BINUNICODE, BINUNICODE
                0x8c => self.unsigned(1).and_then(|count| self.text(count)).map(Object::Text)?,
                b'X' => self.unsigned(4).and_then(|count| self.text(count)).map(Object::Text)?,
                // EMPTY_TUPLE, TUPLE1 to TUPLE3, TUPLE, EMPTY_DICT
                b')' => Object::Tuple(Vec::new()),
                opcode @ 0x85..=0x87 => Object::Tuple(self.pop(usize::from(opcode - 0x84))?),
                b't' => Object::Tuple(self.pop_to_mark()?),
                b'}' => Object::Dict(Vec::new()),
                // STACK_GLOBAL, GLOBAL, BINPERSID, REDUCE
                0x93 => Object::Global(self.stack_global()?),
                b'c' => Object::Global(global(self.line()?, self.line()?)?),
                b'Q' => self.pop(1).and_then(|id| self.storage(id[0]).ok_or_else(malformed))?,
                b'R' => self.pop(2).and_then(|call| self.reduce(call[0], call[1]).ok_or_else(malformed))?,
                opcode => {
                    self.rearrange(opcode)?;
                    continue;
                }
            };
            self.stack.push(self.objects.len());
            self.objects.push(made);
        }
    }

    /// Follows an opcode that makes no object.
    fn rearrange(&mut self, opcode: u8) -> Result<()> {
        match opcode {
            // PROTO
            0x80 => drop(self.bytes(1)?),
            // FRAME, whose length only helps buffering.
            0x95 => drop(self.bytes(8)?),
            // MEMOIZE
            0x94 => drop(self.memo.insert(self.memo.len(), self.top()?)),
            // MARK
            b'(' => self.marks.push(self.stack.len()),
            // BINPUT, LONG_BINPUT
            b'q' | b'r' => {
                let slot = self.unsigned(if opcode == b'q' { 1 } else { 4 })?;
                self.memo.insert(slot, self.top()?);
            }
            // BINGET, LONG_BINGET
            b'h' | b'j' => {
                let slot = self.unsigned(if opcode == b'h' { 1 } else { 4 })?;
                self.stack.push(*self.memo.get(&slot).ok_or_else(malformed)?);
            }
            // SETITEM, SETITEMS
            b's' | b'u' => {
                let (items, top) = (if opcode == b's' { self.pop(2) } else { self.pop_to_mark() }?, self.top()?);
                match &mut self.objects[top] {
                    Object::Dict(entries) if items.len() % 2 == 0 => entries.extend(items),
                    _ => return Err(malformed()),
                }
            }
            // BUILD, which gives a state_dict the versions of its modules.
            b'b' => drop(self.pop(1)?),
            _ => {
                return Err(format!(
                    "it holds more than tensors (pickle opcode {opcode:#04x}): save a model's state_dict()"
                ));
            }
        }
        Ok(())
    }

    fn tuple(&self, id: usize) -> Option<&[usize]> {
        if let Object::Tuple(items) = &self.objects[id] { Some(items) } else { None }
    }

    fn size(&self, id: usize) -> Option<usize> {
        if let Object::Int(size) = self.objects[id] { size.try_into().ok() } else { None }
    }

    fn sizes(&self, id: usize) -> Option<Vec<usize>> {
        self.tuple(id).filter(|items| items.len() <= MAX_AXES)?.iter().map(|&item| self.size(item)).collect()
    }

    /// From `("storage", type, key, device, length)`.
    fn storage(&self, id: usize) -> Option<Object<'a>> {
        let &[_, kind, key, _, _] = self.tuple(id)? else { return None };
        match (&self.objects[kind], &self.objects[key]) {
            (&Object::Global(Global::Storage(dtype)), &Object::Text(key)) => Some(Object::Storage { key, dtype }),
            _ => None,
        }
    }

    /// What a call would give.
    fn reduce(&self, function: usize, arguments: usize) -> Option<Object<'a>> {
        let Object::Global(function) = self.objects[function] else { return None };
        match (function, self.tuple(arguments)?) {
            (Global::OrderedDict, []) => Some(Object::Dict(Vec::new())),
            // A seventh argument would say that the values are to be negated.
            (Global::RebuildTensor, &[storage, offset, shape, strides, _, _]) => {
                let Object::Storage { key, dtype } = self.objects[storage] else { return None };
                let (offset, shape, strides) = (self.size(offset)?, self.sizes(shape)?, self.sizes(strides)?);
                let tensor = Tensor { storage: key.to_owned(), dtype, offset, shape, strides };
                (tensor.shape.len() == tensor.strides.len()).then(|| Object::Tensor(Box::new(tensor)))
            }
            (Global::RebuildParameter, &[tensor, _, _]) => match &self.objects[tensor] {
                Object::Tensor(tensor) => Some(Object::Tensor(tensor.clone())),
                _ => None,
            },
            _ => None,
        }
    }
}
