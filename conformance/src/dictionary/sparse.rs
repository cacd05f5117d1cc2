//! The kernels that work on chosen blocks: decoding, its transpose, refitting, and an order statistic.

use la_core::dictionary::{Atoms, DictionaryShape, Gate, NO_BLOCK, Selection, Support, nth_largest};
use la_core::{Buffer, Context};

use super::naive::{Case, Sizes, bits, normal, product};
use crate::harness::Outcome;

const SHAPES: [(usize, usize); 4] = [(1, 1), (36, 1), (13, 3), (132, 2)];

/// `rows × k` indices in which block 0 is popular, the last block is unused, and row 2 failed.
fn indices(rows: usize, k: usize, blocks: usize) -> Vec<u32> {
    let index = |row: usize, slot: usize| if slot == 0 { 0 } else { 1 + (row * 7 + slot) % (blocks - 2) } as u32;
    (0..rows * k).map(|at| if at / k == 2 { NO_BLOCK } else { index(at / k, at % k) }).collect()
}

fn atom(case: &Case, block: u32, atom: usize) -> Vec<f32> {
    let first = (block as usize * case.block + atom) * case.width;
    case.atoms.get(first..first + case.width).map_or(vec![f32::NAN; case.width], Vec::from)
}

pub fn decoding_gives_the_naive_bits<C: Context>(context: &C) -> Outcome {
    for (width, block) in SHAPES {
        let (case, chosen) = (Case::random(1, Sizes { rows: 70, width, blocks: 20, block }), indices(70, 11, 20));
        let (codes, offset) = (normal(2, 70 * 11 * block), normal(3, width));
        let mut expected = vec![0.0; 70 * width];
        for (at, code) in codes.iter().enumerate() {
            let values = atom(&case, chosen[at / block], at % block);
            expected[at / block / 11 * width..].iter_mut().zip(values).for_each(|(sum, value)| *sum += code * value);
        }
        let [atoms, rows, codes, on_device] =
            [&case.atoms, &case.rows, &codes, &offset].map(|host| Buffer::from_slice(context, host));
        let (atoms, codes, chosen) = (atoms?, codes?, Buffer::from_slice(context, &chosen)?);
        let selection = Selection::new(DictionaryShape::of(atoms.len(), width, block)?, &atoms, &chosen, 70)?;
        assert_eq!(bits(&selection.decode(&codes, None)?.to_vec()?), bits(&expected));
        let left: Vec<_> = (0..70 * width).map(|at| case.rows[at] - (expected[at] + offset[at % width])).collect();
        assert_eq!(bits(&selection.residual(&rows?, &codes, Some(&on_device?))?.to_vec()?), bits(&left));
    }
    Ok(())
}

pub fn projecting_and_accumulating_give_the_naive_bits<C: Context>(context: &C) -> Outcome {
    for (width, block) in SHAPES {
        let (case, chosen) = (Case::random(4, Sizes { rows: 600, width, blocks: 40, block }), indices(600, 3, 40));
        let (mut projections, mut expected) = (Vec::new(), normal(5, case.atoms.len()));
        let mut sums = Buffer::from_slice(context, &expected)?;
        for at in 0..chosen.len() * block {
            let (row, index) = (&case.rows[at / block / 3 * width..][..width], chosen[at / block]);
            projections.push(product(row, &atom(&case, index, at % block)));
            let sums = expected.iter_mut().skip((index as usize * block + at % block) * width);
            sums.zip(row).for_each(|(sum, value)| *sum += projections[at] * value);
        }
        let (atoms, rows) = (Buffer::from_slice(context, &case.atoms)?, Buffer::from_slice(context, &case.rows)?);
        let chosen = Buffer::from_slice(context, &chosen)?;
        let selection = Selection::new(DictionaryShape::of(atoms.len(), width, block)?, &atoms, &chosen, 600)?;
        let codes = selection.project(&rows)?;
        assert_eq!(bits(&codes.to_vec()?), bits(&projections));
        selection.accumulate(&rows, &codes, &mut sums)?;
        assert_eq!(bits(&sums.to_vec()?), bits(&expected));
    }
    Ok(())
}

pub fn supports_hold_their_normal_equations<C: Context>(context: &C) -> Outcome {
    for (width, block) in SHAPES {
        let mut case = Case::random(6, Sizes { rows: 37, width, blocks: 9, block });
        case.rows[5 * width] = f32::NAN;
        let atoms = Atoms::new(Buffer::from_slice(context, &case.atoms)?, None, width, block, Gate::Norm)?;
        let rows = Buffer::from_slice(context, &case.rows)?;
        let offered = atoms.route(&rows, 4)?;
        let (ranked, mut support) = (offered.indices().to_vec()?, Support::empty(context)?);
        let steps: [(usize, bool, &[usize]); 5] =
            [(0, true, &[0]), (0, true, &[0, 1]), (0, true, &[0, 1, 2]), (1, false, &[1, 2]), (1, true, &[2, 0])];
        for (dropped, adds, ranks) in steps {
            support = support.changed(&atoms, &rows, dropped, adds.then_some(&offered), 0.25)?;
            let (mut chosen, mut gram, mut projections) = (Vec::new(), Vec::new(), Vec::new());
            for (row, ranked) in case.rows.chunks(width).zip(ranked.chunks(4)) {
                chosen.extend(ranks.iter().map(|&rank| ranked[rank]));
                let lines: Vec<_> =
                    (0..ranks.len() * block).map(|at| atom(&case, ranked[ranks[at / block]], at % block)).collect();
                for (i, line) in lines.iter().enumerate() {
                    projections.push(product(row, line));
                    gram.extend(
                        lines
                            .iter()
                            .enumerate()
                            .map(|(j, other)| product(line, other) + if i == j { 0.25 } else { 0.0 }),
                    );
                }
            }
            assert_eq!(support.indices.to_vec()?, chosen);
            assert_eq!(bits(&support.gram.to_vec()?), bits(&gram));
            assert_eq!(bits(&support.projections.to_vec()?), bits(&projections));
        }
    }
    Ok(())
}

pub fn the_nth_largest_is_that_of_a_sorted_list<C: Context>(context: &C) -> Outcome {
    for count in [1, 33, 5000, 300_000] {
        let mut values = normal(15, count);
        // Ties, a wide range of exponents, and values that rank last.
        values.iter_mut().step_by(3).for_each(|value| *value = value.round());
        values.iter_mut().step_by(7).for_each(|value| *value = (20.0 * *value).exp());
        values.iter_mut().skip(5).step_by(11).for_each(|value| *value = f32::NAN);
        let mut sorted: Vec<f32> = values.iter().copied().filter(|value| !value.is_nan()).collect();
        sorted.sort_by(|a, b| b.total_cmp(a));
        let values = Buffer::from_vec(context, values)?;
        for place in (0..count).step_by(count / 23 + 1).chain([count - 1, count]) {
            let expected = sorted.get(place).copied().unwrap_or(f32::NEG_INFINITY);
            assert_eq!(bits(&nth_largest(&values, place)?.to_vec()?), bits(&[expected]), "{place} of {count}");
        }
    }
    Ok(())
}
