//! The kernels of a training step, one by one.

use la_core::dictionary::{
    AdamStep, Errors, Gate, Objective, Rates, Restart, Selection, TrainingState, TrainingWeights,
};
use la_core::{Buffer, Context, Result};

use super::naive::{Case, Checked, normal, product, scale};
use crate::harness::Outcome;
use crate::support::close;

pub(crate) fn adam(step: u32, atoms: f32, biases: f32, gradient_scale: f32) -> AdamStep {
    AdamStep::new(
        step,
        Rates { encoder: atoms, bias: biases, decoder: atoms, offset: biases, skip: atoms },
        gradient_scale,
    )
}

pub(crate) fn topk_step<C: Context>(
    weights: &mut TrainingWeights<C>,
    rows: &Buffer<f32, C>,
    k: usize,
    adam: AdamStep,
) -> Result<Errors<C>> {
    let centred = Selection::centre(rows, &weights.state().offset)?;
    let kept = weights.encoder().route(&centred, k)?.into();
    let errors = weights.errors(&kept, &centred)?;
    let gradient = weights.descend_atoms(adam, &kept, &centred, &errors.residuals)?;
    weights.descend_offset(adam, &gradient).map(|()| errors)
}

/// The encoder, bias, decoder and offset of an autoencoder.
type Parameters = [Vec<f32>; 4];

fn parameters(width: usize, atoms: usize) -> Parameters {
    let (mut encoder, mut decoder) = (normal(7, atoms * width), normal(8, atoms * width));
    scale(&mut encoder, 1.0 / (width as f32).sqrt());
    decoder.chunks_mut(width).for_each(|atom| scale(atom, 1.0 / product(atom, atom).sqrt()));
    [encoder, normal(9, atoms).iter().map(|bias| 0.3 * bias - 0.7).collect(), decoder, normal(10, width)]
}

fn resident<C: Context>(context: &C, parameters: &Parameters) -> Checked<TrainingWeights<C>> {
    let [encoder, bias, decoder, offset] = parameters.each_ref().map(|host| Buffer::from_slice(context, host));
    let objective = Objective::plain(parameters[1].len(), parameters[3].len());
    let state = TrainingState::new(&objective, decoder?, offset?)?;
    Ok(TrainingWeights::new(objective, encoder?, bias?, state)?)
}

fn read<C: Context>(weights: &TrainingWeights<C>) -> Checked<Parameters> {
    let (encoder, state) = (weights.encoder(), weights.state());
    Ok([
        encoder.values().to_vec()?,
        encoder.bias().ok_or("no bias")?.to_vec()?,
        state.decoder.to_vec()?,
        state.offset.to_vec()?,
    ])
}

/// The sum of squared errors in `f64`, with the decoder's atoms scaled to unit length.
fn loss([encoder, bias, decoder, offset]: &[Vec<f64>; 4], rows: &[f32], k: usize) -> f64 {
    let (width, dot) = (offset.len(), |a: &[f64], b: &[f64]| a.iter().zip(b).map(|(a, b)| a * b).sum::<f64>());
    let row_loss = |row: &[f32]| {
        let mut left: Vec<f64> = row.iter().zip(offset).map(|(&value, offset)| f64::from(value) - offset).collect();
        let codes = encoder.chunks(width).zip(bias).map(|(atom, bias)| dot(atom, &left) + bias);
        let mut codes: Vec<_> = codes.zip(decoder.chunks(width)).collect();
        codes.sort_by(|a, b| b.0.total_cmp(&a.0));
        for &(code, atom) in &codes[..k] {
            let weight = code.max(0.0) / dot(atom, atom).sqrt();
            left.iter_mut().zip(atom).for_each(|(left, value)| *left -= weight * value);
        }
        dot(&left, &left)
    };
    rows.chunks(width).map(row_loss).sum()
}

pub fn topk_gradients_match_finite_differences<C: Context>(context: &C) -> Outcome {
    for (width, atoms, count, stride) in [(6, 10, 300, 1), (140, 12, 20, 41), (1030, 9, 6, 257)] {
        let (start, rows) = (parameters(width, atoms), normal(11, count * width));
        let mut weights = resident(context, &start)?;
        let errors = topk_step(&mut weights, &Buffer::from_slice(context, &rows)?, 4, adam(1, 0.0, 0.0, 0.5))?;
        let mut wide = start.map(|values| values.into_iter().map(f64::from).collect::<Vec<_>>());
        let total = loss(&wide, &rows, 4);
        assert!(close(errors.losses.to_vec()?.iter().sum::<f32>().into(), total, 1e-5 * total));

        // After one step, a first moment is a tenth of the gradient.
        let state = weights.state();
        let [atom, bias, offset] =
            [state.atom_moments.to_vec()?, state.bias_moments.to_vec()?, state.offset_moments.to_vec()?];
        let of_atoms = |part: usize| atom.chunks(width).skip(part).step_by(4).flatten().copied().collect();
        let firsts: Parameters =
            [of_atoms(0), bias.into_iter().step_by(2).collect(), of_atoms(2), offset.into_iter().step_by(2).collect()];
        for (part, firsts) in firsts.iter().enumerate() {
            let largest = f64::from(firsts.iter().fold(0.0_f32, |most, value| most.max(10.0 * value.abs())));
            for at in (0..firsts.len()).step_by(if part == 1 { 1 } else { stride }) {
                let [above, below, _] = [1e-7, -2e-7, 1e-7].map(|change| {
                    wide[part][at] += change;
                    0.5 * loss(&wide, &rows, 4)
                });
                let (found, expected) = (10.0 * f64::from(firsts[at]), (above - below) / 2e-7);
                assert!(
                    close(found, expected, 1e-4 * largest),
                    "width {width}, part {part}, entry {at}: {found}, not {expected}"
                );
            }
        }
    }
    Ok(())
}

pub fn a_topk_step_is_adam_and_keeps_the_screen_fresh<C: Context>(context: &C) -> Outcome {
    let (width, atoms) = (36, 300);
    let (mut weights, rows) = (resident(context, &parameters(width, atoms))?, normal(12, 50 * width));
    let (batch, mut uses) = (Buffer::from_slice(context, &rows)?, vec![0; atoms]);
    for step in 1..=3 {
        let (before, old_moments) = (read(&weights)?, weights.state().atom_moments.to_vec()?);
        let centred = rows.iter().zip(before[3].iter().cycle()).map(|(value, offset)| value - offset).collect();
        let case = Case {
            width,
            block: 1,
            gate: Gate::Signed,
            atoms: before[0].clone(),
            bias: Some(before[1].clone()),
            rows: centred,
        };
        let routing = case.check(context, 5)?;
        routing
            .indices
            .iter()
            .zip(&routing.codes)
            .for_each(|(&atom, &code)| uses[atom as usize] += u32::from(code > 0.0));
        let traffic = context.traffic();
        topk_step(&mut weights, &batch, 5, adam(step, 0.05, 0.02, 1.0))?;
        let moved = context.traffic().since(traffic);
        assert_eq!((moved.uploaded, moved.downloaded), (0, 0));
        assert_eq!(weights.state().uses.to_vec()?, uses);

        let (after, moments) = (read(&weights)?, weights.state().atom_moments.to_vec()?);
        let correction = |decay: f64| 1.0 - decay.powi(step as i32);
        let change = |first: f32, second: f32| {
            f64::from(first) / correction(0.9) / ((f64::from(second) / correction(0.999)).sqrt() + 1e-8)
        };
        for (atom, (moments, old)) in moments.chunks(4 * width).zip(old_moments.chunks(4 * width)).enumerate() {
            let stepped = |part: usize, c: usize| {
                let (first, second) = (part * width + c, (part + 1) * width + c);
                let gradient = 10.0 * f64::from(moments[first]) - 9.0 * f64::from(old[first]);
                let expected = 0.999 * f64::from(old[second]) + 0.001 * gradient * gradient;
                assert!(close(moments[second].into(), expected, 1e-3 * expected + 1e-9));
                f64::from(before[part][atom * width + c]) - 0.05 * change(moments[first], moments[second])
            };
            let length = (0..width).map(|c| stepped(2, c).powi(2)).sum::<f64>().sqrt();
            assert!((0..width).all(|c| close(after[0][atom * width + c].into(), stepped(0, c), 1e-5)));
            assert!((0..width).all(|c| close(after[2][atom * width + c].into(), stepped(2, c) / length, 1e-5)));
        }
        for (part, moments) in [(1, &weights.state().bias_moments), (3, &weights.state().offset_moments)] {
            for (at, pair) in moments.to_vec()?.chunks(2).enumerate() {
                assert!(close(
                    after[part][at].into(),
                    f64::from(before[part][at]) - 0.02 * change(pair[0], pair[1]),
                    1e-5
                ));
            }
        }
    }
    Ok(())
}

pub fn a_bad_row_or_a_zero_atom_leaves_the_weights_finite<C: Context>(context: &C) -> Outcome {
    let (mut start, mut rows) = (parameters(36, 8), normal(13, 20 * 36));
    start[2][..72].fill(0.0);
    (start[1][0], start[1][1], rows[19 * 36]) = (-1e6, 5.0, f32::NAN);
    let (mut weights, mut without) = (resident(context, &start)?, resident(context, &start)?);
    let errors = topk_step(&mut weights, &Buffer::from_slice(context, &rows)?, 3, adam(1, 0.01, 0.01, 1.0))?;
    topk_step(&mut without, &Buffer::from_slice(context, &rows[..19 * 36])?, 3, adam(1, 0.01, 0.01, 1.0))?;
    assert!(errors.losses.to_vec()?.iter().enumerate().all(|(row, loss)| loss.is_nan() == (row == 19)));
    let after = read(&weights)?;
    assert_eq!(after, read(&without)?);
    assert_eq!(after[2][..36], [0.0; 36], "an unused zero atom stays zero");
    assert!(close(product(&after[2][36..72], &after[2][36..72]).into(), 1.0, 1e-5), "a used one gets a direction");
    Ok(())
}

pub fn restarted_atoms_point_along_their_rows<C: Context>(context: &C) -> Outcome {
    let (mut weights, mut rows) = (resident(context, &parameters(6, 10))?, vec![0.0; 12]);
    topk_step(&mut weights, &Buffer::from_slice(context, &normal(14, 300))?, 9, adam(1, 0.01, 0.01, 1.0))?;
    rows[6] = -8.0;
    let (mut expected, rows) = (read(&weights)?, Buffer::from_slice(context, &rows)?);
    let mut restart = |pairs: &[[u32; 2]]| {
        weights.restart(&Restart {
            pairs,
            residuals: &rows,
            inputs: None,
            encoder_length: 50.0,
            decoder_length: 1.0,
            step: 7,
        })
    };
    assert!(restart(&[[3, 0], [3, 1]]).is_err() && restart(&[[3, 2]]).is_err());
    restart(&[[3, 1], [9, 0]])?;
    for (atom, first) in [(3, -1.0), (9, 0.0)] {
        expected[0][6 * atom..][..6].copy_from_slice(&[50.0 * first, 0.0, 0.0, 0.0, 0.0, 0.0]);
        expected[2][6 * atom..][..6].copy_from_slice(&[first, 0.0, 0.0, 0.0, 0.0, 0.0]);
        expected[1][atom] = 0.0;
        assert_eq!(weights.state().last_used.to_vec()?[atom], 7);
    }
    assert_eq!(read(&weights)?, expected);
    assert_eq!(weights.encoder().route(&rows, 1)?.indices().to_vec()?[1], 3);
    Ok(())
}

pub fn a_transcoders_atoms_restart_along_a_row_and_its_first_residual<C: Context>(context: &C) -> Outcome {
    let objective =
        Objective { output_width: 3, levels: vec![4, 2], subtracts_offset: false, ..Objective::plain(4, 2) };
    let zeros = |len| Buffer::<f32, C>::zeros(context, len);
    let state = TrainingState::new(&objective, zeros(12)?, zeros(3)?)?;
    let mut weights = TrainingWeights::new(objective, zeros(8)?, zeros(4)?, state)?;
    let inputs = Buffer::from_slice(context, &[9.0, 9.0, /**/ 0.0, -4.0])?;
    let residuals = Buffer::from_vec(context, [[9.0; 6], [0.0, 0.0, 8.0, 9.0, 9.0, 9.0]].concat())?;
    let (pairs, inputs) = (&[[1, 1]], Some(&inputs));
    weights.restart(&Restart {
        pairs,
        residuals: &residuals,
        inputs,
        encoder_length: 2.0,
        decoder_length: 0.5,
        step: 1,
    })?;
    let [encoder, _, decoder, _] = read(&weights)?;
    assert_eq!(encoder, [[0.0; 2], [0.0, -2.0], [0.0; 2], [0.0; 2]].concat());
    assert_eq!(decoder, [[0.0; 3], [0.0, 0.0, 0.5], [0.0; 3], [0.0; 3]].concat());
    Ok(())
}
