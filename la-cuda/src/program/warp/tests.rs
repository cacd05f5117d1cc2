use la_conformance::program::Sample;
use la_core::ScalarKind;
use la_core::program::ir::{Node, Number, Type};

use super::Interpreter;
use super::flatten::Kind;
use super::tape::{BRANCHES, OFFSET_BITS, ROW_WORDS, SLOT_BYTES, Tape, WARP};

/// Runs a tape for one worker of a program with one array. The threads of a phase go in reverse, so that any
/// dependence between two of them would show.
fn run_on_the_host(tape: &Tape, data: &mut [f64]) {
    let mut slots = tape.constants.clone();
    slots.resize(tape.slots, u64::MAX);
    let slot = |word: u32| (word % (1 << OFFSET_BITS)) as usize / SLOT_BYTES;
    let mut next = 0;
    while let Some(row) = tape.words.chunks(ROW_WORDS).nth(next) {
        let (instructions, ending) = row.as_chunks::<4>().0.split_at(WARP);
        let ([condition, otherwise, ..], heading) = (ending[0], instructions[0][1]);
        for phase in 0..(heading % BRANCHES) >> OFFSET_BITS {
            for &[target, a, b, c] in instructions.iter().rev().filter(|words| words[2] >> OFFSET_BITS == phase) {
                let words = [a, b, c].map(|word| slots[slot(word)]);
                let signed = |word: u32| f64::from_bits(slots[slot(word)] ^ u64::from(word >> 31) << 63);
                slots[slot(target)] = match tape.kinds[(target >> OFFSET_BITS) as usize] {
                    Kind::MulAdd => signed(a).mul_add(signed(b), signed(c)).to_bits(),
                    Kind::Copy => words[0],
                    Kind::Compute { node: Node::Apply(op, _), operands, .. } => {
                        to_word(op.apply([0, 1, 2].map(|k| from_word(words[k], operands[k]))))
                    }
                    Kind::Compute { node: Node::Load(..), .. } => data[words[0] as usize].to_bits(),
                    Kind::Store { .. } => {
                        data[words[0] as usize] = f64::from_bits(words[1]);
                        0
                    }
                    other => panic!("no sample has {other:?}"),
                };
            }
        }
        next = if heading & BRANCHES != 0 && slots[slot(condition)] == 0 { otherwise as usize } else { next + 1 };
    }
}

fn from_word(word: u64, kind: Option<Type>) -> Number<f64> {
    match kind {
        Some(Type::Int) => Number::Int(word as i64),
        Some(Type::Bool) => Number::Bool(word != 0),
        _ => Number::Real(f64::from_bits(word)),
    }
}

fn to_word(number: Number<f64>) -> u64 {
    match number {
        Number::Real(value) => value.to_bits(),
        Number::Int(value) => value as u64,
        Number::Bool(value) => value.into(),
        other => panic!("no sample has {other:?}"),
    }
}

#[test]
fn tapes_of_random_programs_match_direct_execution() {
    for seed in 0..200 {
        let sample = Sample::new(seed, 1 + seed as usize % 4, false).unwrap();
        let tape = Interpreter::new(sample.program.code(), ScalarKind::F64).unwrap().tape;
        for (mut data, end) in sample.start.into_iter().zip(sample.end).take(10) {
            run_on_the_host(&tape, &mut data);
            assert_eq!(data, end, "program {seed}");
        }
    }
}
