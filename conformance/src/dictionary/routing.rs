//! Routing against plain loops, bit for bit.

use std::ops::ControlFlow;

use la_core::{Buffer, Context, Error, Status};
use la_sae::{Dictionary, DictionaryBuilder, Gate, Routing};
use proptest::prelude::*;
use rand::Rng;

use super::naive::{Case, Sizes, bits, normal, scale};
use crate::harness::Outcome;
use crate::support::{for_all, rng};

/// Fails if a backend that screens at all keeps more than `most` candidates for some row.
fn assert_screened<C: Context>(context: &C, routing: &Routing, most: u32) {
    let largest = routing.candidates.iter().max().copied().unwrap_or(0);
    assert!(largest <= most || context.traffic().portable > 0, "a row kept {largest} candidates, over {most}");
}

fn kinds() -> impl Strategy<Value = (usize, bool, bool)> {
    (prop::sample::select(vec![1, 1, 2, 3, 4]), any::<bool>(), any::<bool>())
}

fn of_kind(case: Case, signed: bool, bias: Option<f32>) -> Case {
    let case = if signed && case.block == 1 { case.signed() } else { case };
    bias.into_iter().fold(case, Case::with_bias)
}

pub fn any_shape_gives_the_naive_bits<C: Context>(context: &C) -> Outcome {
    let shapes = (0..20_usize, 1..150_usize, 1..400_usize, 1..50_usize);
    for_all(40, (any::<u64>(), shapes, kinds()), |(seed, (rows, width, blocks, k), (block, signed, biased))| {
        of_kind(Case::random(seed, Sizes { rows, width, blocks, block }), signed, biased.then_some(3.0))
            .check(context, k)
            .map(drop)
    })
}

pub fn any_magnitudes_give_the_naive_bits<C: Context>(context: &C) -> Outcome {
    let exponents = (-140..100_i32, -140..100_i32, prop::sample::select(vec![0, 1, 4, 20]));
    for_all(
        60,
        (any::<u64>(), exponents, kinds()),
        |(seed, (row_power, atom_power, spread), (block, signed, biased))| {
            let (mut case, mut rng) = (Case::random(seed, Sizes { rows: 6, width: 24, blocks: 120, block }), rng(seed));
            let mut wobble = |power: i32| 2.0_f64.powi(power + rng.random_range(-spread..=spread)) as f32;
            case.rows.iter_mut().for_each(|value| *value *= wobble(row_power));
            case.atoms.chunks_mut(8).for_each(|values| scale(values, wobble(atom_power)));
            let bias = biased.then(|| wobble((row_power + atom_power).min(100)));
            of_kind(case, signed, bias).check(context, 5).map(drop)
        },
    )
}

pub fn every_block_size_gives_the_naive_bits<C: Context>(context: &C) -> Outcome {
    for block in 1..=8 {
        let routing =
            Case::random(1, Sizes { rows: 14, width: 68, blocks: 700, block }).with_bias(2.0).check(context, 9)?;
        assert_screened(context, &routing, 20);
    }
    Ok(())
}

pub fn many_tiles_and_rows_give_the_naive_bits<C: Context>(context: &C) -> Outcome {
    assert_screened(
        context,
        &Case::random(2, Sizes { rows: 520, width: 8, blocks: 2500, block: 1 }).check(context, 3)?,
        12,
    );
    assert_screened(
        context,
        &Case::random(3, Sizes { rows: 5, width: 12, blocks: 70_001, block: 1 }).signed().check(context, 32)?,
        48,
    );
    assert_screened(
        context,
        &Case::random(4, Sizes { rows: 70, width: 700, blocks: 300, block: 4 }).check(context, 90)?,
        120,
    );
    Ok(())
}

pub fn rows_with_outliers_and_a_common_mean_keep_few_candidates<C: Context>(context: &C) -> Outcome {
    for (block, k) in [(1, 32), (4, 16)] {
        let (mut case, mut mean) =
            (Case::random(5, Sizes { rows: 12, width: 256, blocks: 4096 / block, block }), normal(6, 256));
        (mean[7], mean[138]) = (40.0, -25.0);
        for line in case.rows.chunks_mut(256) {
            line.iter_mut().zip(&mean).for_each(|(value, mean)| *value += mean);
        }
        assert_screened(context, &case.check(context, k)?, 2 * k as u32);
    }
    Ok(())
}

pub fn a_sorted_dictionary_keeps_few_candidates<C: Context>(context: &C) -> Outcome {
    let mut case = Case::random(7, Sizes { rows: 0, width: 4, blocks: 12_000, block: 1 });
    case.rows = vec![1.0; 4];
    case.atoms = (0..48_000).map(|at| if at < 24_000 { 0.0 } else { (at - 24_000) as f32 }).collect();
    assert_screened(context, &case.check(context, 8)?, 40);
    Ok(())
}

pub fn one_huge_atom_loosens_no_other_interval<C: Context>(context: &C) -> Outcome {
    for block in [1, 2] {
        let mut case = Case::random(8, Sizes { rows: 10, width: 64, blocks: 2000, block });
        scale(&mut case.atoms[1234 * 64..][..64], 1e6);
        assert_screened(context, &case.check(context, 8)?, 20);
    }
    Ok(())
}

pub fn cancellation_does_not_hide_the_best_atom<C: Context>(context: &C) -> Outcome {
    for (atoms, best) in [([1000.3, -1000.2, 0.3, 0.0], 1), ([1000.2, -999.8, 0.3, 0.0], 0)] {
        let case = Case {
            atoms: atoms.into(),
            rows: vec![1.0, 1.0],
            ..Case::random(0, Sizes { rows: 0, width: 2, blocks: 0, block: 1 })
        };
        assert_eq!(case.check(context, 1)?.indices, [best]);
    }
    Ok(())
}

/// Atoms whose rounding errors all point along the row, or whose small terms a truncating sum
/// loses, among rivals that round exactly and whose gates lie in between.
pub fn worst_case_rounding_and_truncation_lose_no_winner<C: Context>(context: &C) -> Outcome {
    const WIDTH: usize = 1024;
    let mut case = Case::random(0, Sizes { rows: 0, width: WIDTH, blocks: 0, block: 1 });
    case.rows = [vec![1.0; WIDTH], vec![1.000_48; WIDTH]].concat();
    for step in 0..200 {
        case.atoms.extend([1.0 + step as f32 * 1e-5; WIDTH]);
        case.atoms.extend((0..WIDTH).map(|column| if column < 10 * step { 1.0 + 1.0 / 1024.0 } else { 1.0 }));
    }
    for k in [1, 60, 150, 330] {
        case.check(context, k)?;
    }
    let spike = |head: f32, tail: f32| [vec![head], vec![tail; WIDTH - 1]].concat();
    case.rows = spike(1.0, 1.0 / 4096.0);
    case.atoms = (0..64).flat_map(|step| spike(1.0 - (step % 2) as f32 / 2048.0, step as f32 / 16_384.0)).collect();
    [1, 5, 20].into_iter().try_for_each(|k| case.check(context, k).map(drop))
}

pub fn duplicate_atoms_tie_to_the_lower_index<C: Context>(context: &C) -> Outcome {
    for (distinct, copies, block) in [(50, 7, 1), (2, 5000, 1), (3, 400, 2)] {
        let case = Case::random(9, Sizes { rows: 4, width: 16, blocks: distinct, block });
        let routing = Case { atoms: case.atoms.repeat(copies), ..case }.check(context, 6)?;
        assert!(routing.iter().all(|row| row.indices.windows(2).all(|pair| pair[1] == pair[0] + distinct as u32)));
    }
    Ok(())
}

pub fn zero_rows_and_wholly_tied_gates_take_the_first_blocks<C: Context>(context: &C) -> Outcome {
    for (blocks, block) in [(100, 1), (5000, 1), (600, 4)] {
        let mut case = Case::random(10, Sizes { rows: 3, width: 12, blocks, block });
        case.rows[12..24].copy_from_slice(&[0.0, -0.0].repeat(6));
        assert_eq!(case.check(context, 4)?.indices[4..8], [0, 1, 2, 3]);
        case.clone().with_bias(1.0).check(context, 4)?;
        for value in [0.0, -0.37] {
            case.atoms.fill(value);
            assert_eq!(case.check(context, 4)?.indices, [0, 1, 2, 3].repeat(3));
        }
    }
    Ok(())
}

pub fn gates_one_ulp_apart_are_told_apart<C: Context>(context: &C) -> Outcome {
    for count in [97, 5003] {
        let ulps = |atom: u32| atom * 31 % count;
        let atoms = (0..count).flat_map(|atom| [f32::from_bits(1.5_f32.to_bits() + ulps(atom)), 7.0]).collect();
        let routing =
            Case { atoms, rows: vec![1.0, 0.0], ..Case::random(0, Sizes { rows: 0, width: 2, blocks: 0, block: 1 }) }
                .check(context, 5)?;
        assert!(routing.indices.iter().map(|&atom| ulps(atom)).eq((count - 5..count).rev()));
    }
    Ok(())
}

pub fn extreme_magnitudes_overflow_and_underflow_as_defined<C: Context>(context: &C) -> Outcome {
    for (block, atom_size) in
        [1, 2].into_iter().flat_map(|block| [1e-42, 1e-30, 1.0, 1e30, 5e37].map(|size| (block, size)))
    {
        let mut case = Case::random(11, Sizes { rows: 7, width: 20, blocks: 300, block });
        scale(&mut case.atoms, atom_size);
        for (row, size) in case.rows.chunks_mut(20).zip([1e-42, 1e-30, 1e-20, 1.0, 1e18, 1e30, 5e37]) {
            scale(row, size);
        }
        let routing = case.check(context, 4)?;
        if (block, atom_size) == (1, 1e30) {
            assert_eq!((routing.statuses[1], routing.statuses[5]), (Status::Success, Status::NotFinite));
        }
        case.with_bias(5e37).check(context, 4)?;
    }
    // The gate that overflows is the smallest, and fails the row all the same.
    let mut case = Case::random(12, Sizes { rows: 0, width: 1, blocks: 500, block: 1 }).signed();
    (case.atoms[321], case.rows) = (-1e30, vec![1e10, 1.0]);
    assert_eq!(case.check(context, 2)?.statuses, [Status::NotFinite, Status::Success]);
    Ok(())
}

pub fn one_column_suffices<C: Context>(context: &C) -> Outcome {
    [1, 3].into_iter().try_for_each(|block| {
        Case::random(13, Sizes { rows: 9, width: 1, blocks: 900, block }).check(context, 7).map(drop)
    })
}

pub fn k_reaches_its_limit_and_may_exceed_the_blocks<C: Context>(context: &C) -> Outcome {
    assert_eq!(Case::random(14, Sizes { rows: 5, width: 8, blocks: 6, block: 2 }).check(context, 1_000_000)?.k, 6);
    for blocks in [1024, 1100, 9000] {
        assert_screened(
            context,
            &Case::random(15, Sizes { rows: 3, width: 16, blocks, block: 1 }).check(context, 1024)?,
            1100,
        );
    }
    let tied = Case::random(16, Sizes { rows: 2, width: 4, blocks: 1, block: 1 });
    Case { atoms: tied.atoms.repeat(13_000), ..tied }.check(context, 1024).map(drop)
}

pub fn no_rows_and_no_blocks_are_valid<C: Context>(context: &C) -> Outcome {
    let case = Case::random(17, Sizes { rows: 0, width: 8, blocks: 10, block: 2 });
    let (dictionary, routing) = (case.dictionary(context)?, case.check(context, 3)?);
    assert!(routing.indices.is_empty() && dictionary.decode(&routing)?.is_empty());
    assert_eq!(dictionary.route_resident(&Buffer::zeros(context, 0)?, 3)?.rows(), 0);
    let mut case = Case::random(17, Sizes { rows: 2, width: 8, blocks: 0, block: 1 });
    case.rows[9] = f32::NAN;
    assert_eq!(case.check(context, 3)?.statuses, [Status::Success, Status::NotFinite]);
    Ok(())
}

pub fn a_row_that_is_not_finite_fails_alone<C: Context>(context: &C) -> Outcome {
    let mut case = Case::random(18, Sizes { rows: 40, width: 32, blocks: 600, block: 2 });
    let clean = case.check(context, 5)?;
    let spoilt = [(0, f32::NAN), (17, f32::INFINITY), (39, f32::NEG_INFINITY)];
    spoilt.into_iter().for_each(|(row, value)| case.rows[row * 32 + 31] = value);
    let routing = case.check(context, 5)?;
    let decoded = case.dictionary(context)?.decode(&routing)?;
    for (at, ((row, clean), decoded)) in routing.iter().zip(clean.iter()).zip(decoded.chunks(32)).enumerate() {
        let failed = spoilt.iter().any(|spoilt| spoilt.0 == at);
        assert_eq!((row == clean, row.status == Status::NotFinite), (!failed, failed));
        assert!(decoded.iter().all(|value| value.is_nan() == failed));
    }
    Ok(())
}

pub fn bad_input_is_refused_by_name<C: Context>(context: &C) -> Outcome {
    let refused = |error: Option<Error>, cause: &str| {
        let message = error.map_or("accepted".into(), |error| error.to_string());
        assert!(message.contains(cause), "{message:?} does not mention {cause:?}");
    };
    let (mut atoms, builder) = (normal(19, 4 * 2000), DictionaryBuilder::new(4));
    let dictionary = builder.build(context, &atoms)?;
    refused(dictionary.route(&[0.0; 4], 0).err(), "k must be at least 1");
    refused(dictionary.route(&[], 1025).err(), "k is 1025, past the limit of 1024");
    refused(dictionary.route(&[0.0; 6], 1).err(), "rows of width 4");
    refused(Dictionary::new(context, &atoms, 0).err(), "width (0)");
    refused(Dictionary::new(context, &atoms, 7).err(), "atoms of width 7");
    refused(builder.block(0).build(context, &atoms).err(), "block size (0)");
    refused(builder.block(3).build(context, &atoms).err(), "blocks of 3");
    refused(builder.block(10).build(context, &atoms).err(), "limit of 8");
    refused(builder.block(2).gate(Gate::Signed).build(context, &atoms).err(), "signed gate");
    refused(builder.bias(&[0.0; 3]).build(context, &atoms).err(), "bias is 3, but must be 2000");
    let mut bias = vec![0.0; 2000];
    bias[901] = f32::NEG_INFINITY;
    refused(builder.block(2).bias(&bias).build(context, &atoms).err(), "block 450 has a value that is not finite");
    (atoms[4 * 1500], atoms[4 * 700 + 3]) = (f32::INFINITY, f32::NAN);
    refused(builder.build(context, &atoms).err(), "atom 700 has a value that is not finite");
    Ok(())
}

pub fn progress_counts_rows_and_can_cancel<C: Context>(context: &C) -> Outcome {
    let case = Case::random(20, Sizes { rows: 33_000, width: 4, blocks: 3, block: 1 });
    let (dictionary, mut reports) = (case.dictionary(context)?, Vec::new());
    let routing = dictionary.route_with_progress(&case.rows, 1, |progress| {
        reports.push((progress.done, progress.total));
        ControlFlow::Continue(())
    })?;
    assert!(reports.len() > 2 && reports.is_sorted() && reports.last() == Some(&(33_000, 33_000)));
    let last = Case { rows: case.rows[4 * 32_700..].into(), ..case.clone() }.check(context, 1)?;
    assert_eq!(bits(&routing.codes[32_700..]), bits(&last.codes));
    let stop = |progress: la_core::Progress| {
        if progress.done > 0 { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    };
    assert_eq!(dictionary.route_with_progress(&case.rows, 1, stop).err(), Some(Error::Cancelled));
    Ok(())
}

pub fn only_results_cross_to_the_host<C: Context>(context: &C) -> Outcome {
    let case = Case::random(21, Sizes { rows: 30, width: 64, blocks: 500, block: 2 });
    let (dictionary, rows) = (case.dictionary(context)?, Buffer::from_slice(context, &case.rows)?);
    let before = context.traffic();
    let codes = dictionary.route_resident(&rows, 4)?;
    let decoded = dictionary.decode_resident(&codes)?;
    let routing = Routing::read(&codes)?;
    let moved = context.traffic().since(before);
    assert_eq!((moved.uploaded, moved.downloaded), (0, 30 * 4 * (4 + 4 + 8 + 2)));
    assert_eq!(routing, case.check(context, 4)?);
    assert_eq!(decoded.to_vec()?, dictionary.decode(&routing)?);
    Ok(())
}

pub fn rows_of_another_context_are_refused<C: Context>(context: &C, other: &C) -> Outcome {
    let outcome = Dictionary::new(context, &[1.0], 1)?.route_resident(&Buffer::zeros(other, 1)?, 1);
    assert!(matches!(outcome, Err(Error::ContextMismatch { .. })));
    Ok(())
}
