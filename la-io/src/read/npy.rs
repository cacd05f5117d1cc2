//! The header of a `.npy` stream.

use std::ffi::c_long;
use std::io::{ErrorKind, Read};

use npyz::{DType, Endianness, NpyHeader, Order, TypeChar};

use super::Dtype;
use super::array::Layout;
use super::sniff::PICKLE;

/// NumPy's own default limit.
const MAX_HEADER_BYTES: usize = 10_000;

/// Reads the header of a stream of `stream_len` bytes, and returns it with its length.
pub(super) fn read_header(stream: &mut dyn Read, stream_len: u64) -> Result<(Layout, u64), String> {
    let bytes = header_bytes(stream)?;
    let header = NpyHeader::from_reader(&with_standard_type(&bytes)[..]).map_err(|fault| {
        // The parser goes on to draw the offending text over several lines.
        let text = fault.to_string();
        format!("bad .npy header: {}", text.lines().next().unwrap_or_default())
    })?;
    let (dtype, big_endian) = number_type(&header.dtype())?;
    let shape = header.shape().iter().map(|&len| len as usize).collect();
    let layout = Layout { shape, dtype, big_endian, fortran: header.order() == Order::Fortran };
    let available = stream_len.saturating_sub(bytes.len() as u64);
    match layout.checked_bytes() {
        Some(needed) if needed == available => Ok((layout, bytes.len() as u64)),
        Some(needed) => Err(format!(
            "{}the header describes {:?} values of {dtype}, which is {needed} bytes, but {available} follow it",
            if available < needed { "is truncated: " } else { "" },
            layout.shape
        )),
        None => Err(too_large()),
    }
}

fn too_large() -> String {
    "the header describes more values than any file can hold".to_owned()
}

/// The raw header, once it is known to be safe for `npyz`, which trusts lengths, nesting and shapes.
fn header_bytes(stream: &mut dyn Read) -> Result<Vec<u8>, String> {
    let mut bytes = Vec::new();
    let mut read_up_to = |bytes: &mut Vec<u8>, len: usize| {
        let start = bytes.len();
        bytes.resize(len, 0);
        stream.read_exact(&mut bytes[start..]).map_err(|cause| match cause.kind() {
            ErrorKind::UnexpectedEof => "is truncated: it ends within the .npy header".to_owned(),
            _ => format!("cannot read the .npy header: {cause}"),
        })
    };
    read_up_to(&mut bytes, 10)?;
    if !bytes.starts_with(b"\x93NUMPY") {
        return Err("is not a .npy array".to_owned());
    }
    let prefix = prefix_len(&bytes);
    read_up_to(&mut bytes, prefix)?;
    let text_len = bytes[8..].iter().rev().fold(0, |len, &byte| len << 8 | usize::from(byte));
    if text_len > MAX_HEADER_BYTES {
        return Err(format!("the .npy header claims {text_len} bytes; the limit is {MAX_HEADER_BYTES}"));
    }
    read_up_to(&mut bytes, prefix + text_len)?;
    blank_long_suffixes(&mut bytes[prefix..]);
    check_text(&String::from_utf8_lossy(&bytes[prefix..]))?;
    Ok(bytes)
}

/// The bytes before the text: the mark, the version, and a length that version 2 widens from two bytes to four.
fn prefix_len(header: &[u8]) -> usize {
    if header[6] > 1 { 12 } else { 10 }
}

/// The header with its type spelt as `numpy.save` spells it, which is the only way that `npyz` knows.
fn with_standard_type(header: &[u8]) -> Vec<u8> {
    let (prefix, text) = header.split_at(prefix_len(header));
    let (mut prefix, mut text) = (prefix.to_vec(), text.to_vec());
    if let Some(at) = type_position(&text)
        && let Some(len) = text[at..].iter().position(|byte| b"'\"".contains(byte))
    {
        let standard = standard_type(&String::from_utf8_lossy(&text[at..at + len]));
        text.splice(at..at + len, standard.into_bytes());
    }
    // The limit on a header's length keeps it within the low two bytes.
    prefix[8..10].copy_from_slice(&(text.len() as u16).to_le_bytes());
    [prefix, text].concat()
}

/// A byte order, a kind and a size, such as `<f4`, for each of NumPy's spellings: `f4`, `=f`, `float32` and so on.
///
/// As in NumPy, an order or a size that the spelling leaves open is this machine's.
fn standard_type(spelling: &str) -> String {
    let native = if cfg!(target_endian = "big") { '>' } else { '<' };
    let order = spelling.chars().next().filter(|order| matches!(order, '<' | '>')).unwrap_or(native);
    let name = spelling.strip_prefix(['<', '>', '=', '|']).unwrap_or(spelling);
    let (kind, size) = match name {
        "e" | "half" | "float16" => ('f', 2),
        "f" | "single" | "float32" => ('f', 4),
        "d" | "double" | "float64" | "float" => ('f', 8),
        "bfloat16" => ('V', 2),
        "b" | "byte" | "int8" => ('i', 1),
        "h" | "short" | "int16" => ('i', 2),
        "i" | "intc" | "int32" => ('i', 4),
        "q" | "longlong" | "int64" => ('i', 8),
        "l" | "long" => ('i', size_of::<c_long>()),
        "n" | "p" | "int" | "int_" | "intp" => ('i', size_of::<isize>()),
        "B" | "ubyte" | "uint8" => ('u', 1),
        "H" | "ushort" | "uint16" => ('u', 2),
        "I" | "uintc" | "uint32" => ('u', 4),
        "Q" | "ulonglong" | "uint64" => ('u', 8),
        "L" | "ulong" => ('u', size_of::<c_long>()),
        "N" | "P" | "uint" | "uintp" => ('u', size_of::<usize>()),
        _ => return format!("{order}{name}"),
    };
    format!("{order}{kind}{size}")
}

/// Where the string after the key `descr` starts.
fn type_position(text: &[u8]) -> Option<usize> {
    const KEY: &[u8] = b"descr";
    let past_key = text.windows(KEY.len()).position(|word| word == KEY)? + KEY.len() + 1;
    Some(past_key + text.get(past_key..)?.iter().position(|byte| b"'\"".contains(byte))? + 1)
}

/// Python 2 could write a length as `3L`.
fn blank_long_suffixes(text: &mut [u8]) {
    for at in 1..text.len() {
        if text[at] == b'L' && text[at - 1].is_ascii_digit() {
            text[at] = b' ';
        }
    }
}

fn check_text(text: &str) -> Result<(), String> {
    let spelling = type_position(text.as_bytes()).and_then(|at| text.get(at..)).unwrap_or_default();
    if text.contains("|O") || spelling.trim_start_matches(['=', '<', '>']).starts_with(['O', 'o']) {
        return Err(PICKLE.to_owned());
    }
    // An array of numbers has one dictionary and one tuple.
    if text.matches(['{', '(', '[']).count() > 2 {
        return Err("holds records or dates, not plain numbers".to_owned());
    }
    let shape = text.split_once(['(', '[']).map_or("", |(_, rest)| rest);
    let shape = shape.split([')', ']']).next().unwrap_or_default();
    let lengths = shape.split(',').map(str::trim).filter(|len| !len.is_empty());
    let mut count = 1usize;
    for len in lengths {
        let len: usize = len.parse().map_err(|_| format!("bad .npy header: `{len}` is not a length"))?;
        count = count.checked_mul(len.max(1)).ok_or_else(too_large)?;
    }
    Ok(())
}

fn number_type(dtype: &DType) -> Result<(Dtype, bool), String> {
    let unsupported = || format!("holds values of type {}, not f16, bf16, f32, f64 or integers", dtype.descr());
    let DType::Plain(plain) = dtype else { return Err(unsupported()) };
    let dtype = match (plain.type_char(), plain.size_field()) {
        (TypeChar::Float, 2) => Dtype::F16,
        (TypeChar::Float, 4) => Dtype::F32,
        (TypeChar::Float, 8) => Dtype::F64,
        // NumPy has no name for bf16, and saves the one that JAX adds as two raw bytes.
        (TypeChar::RawData, 2) => Dtype::Bf16,
        (TypeChar::Int, size @ (1 | 2 | 4 | 8)) => Dtype::Int(size as u8),
        (TypeChar::Uint, size @ (1 | 2 | 4 | 8)) => Dtype::Uint(size as u8),
        (TypeChar::Object, _) => return Err(PICKLE.to_owned()),
        _ => return Err(unsupported()),
    };
    Ok((dtype, plain.endianness() == Endianness::Big))
}
