//! Promoting frames to curves, and refitting all of them together on a fixed support.
//!
//! A sweep moves every frame at once, each against its own part plus `share` times the residual. One
//! that raises the error is undone, and `share` falls towards `1/k`, where no row is corrected twice over.

use la_core::dictionary::Selection;
use la_core::dictionary::host::Groups;
use la_core::{Buffer, Context, Result};
use nalgebra::DMatrix;

use super::fitting::{self, Fit};
use super::geometry::{Locator, Point, Series, widened};
use super::promote::promote;
use super::{Curve, NotPromoted};
use crate::frames::{self, Frames, HostCodes, Search, algebra};

const MAX_SWEEPS: u64 = 30;
const TOLERANCE: f64 = 1e-4;
/// The frames whose trial curves are held at once.
const FRAMES_AT_ONCE: usize = 256;

pub(crate) struct Fitted {
    pub(crate) curves: Vec<Option<Curve>>,
    pub(crate) sweeps: u64,
    pub(crate) not_promoted: Vec<(usize, NotPromoted)>,
}

/// All that a sweep changes.
#[derive(Clone)]
struct Estimate {
    frames: Frames,
    coded: HostCodes,
    fits: Vec<Option<Fit>>,
}

/// All that it does not.
struct Problem<'a, C: Context> {
    rows: &'a Buffer<f32, C>,
    indices: Buffer<u32, C>,
    /// For each frame, the places that use it. A curve's leave out those whose code is nearer to zero.
    places: Vec<Vec<usize>>,
}

/// Finds the frames whose codes on `rows` lie on curves, and refits them and the rest.
pub(crate) fn fit<C: Context>(frames: &mut Frames, rows: &Buffer<f32, C>, k: usize, search: Search) -> Result<Fitted> {
    let (context, shape) = (rows.context(), frames.shape());
    let (atoms, mut coded) =
        (frames.on(context)?, HostCodes { k, block: shape.block, indices: Vec::new(), codes: Vec::new() });
    for chunk in frames::split(rows, shape, k) {
        let part = frames::code(&atoms, &chunk?, k, search)?.read()?;
        coded.indices.extend(part.indices);
        coded.codes.extend(part.codes);
    }
    let groups = Groups::new(&coded.indices, shape.blocks)?;
    let mut places: Vec<Vec<usize>> =
        (0..shape.blocks).map(|frame| groups.places(frame).iter().map(|&at| at as usize).collect()).collect();
    let (mut fits, mut not_promoted) = (Vec::new(), Vec::new());
    for places in places.chunks_mut(FRAMES_AT_ONCE) {
        let codes: Vec<Vec<Point>> =
            places.iter().map(|own| own.iter().map(|&at| widened(coded.code(at))).collect()).collect();
        for (series, places) in promote(context, &codes, shape.block)?.into_iter().zip(places) {
            not_promoted.extend(series.as_ref().err().map(|&reason| (fits.len(), reason)));
            fits.push(series.ok().map(|series| move_onto(series, places, &mut coded)));
        }
    }

    let problem = Problem { rows, indices: Buffer::from_slice(context, &coded.indices)?, places };
    let (mut estimate, mut sweeps) = (Estimate { frames: frames.clone(), coded, fits }, 0);
    if estimate.fits.iter().any(Option::is_some) {
        (estimate, sweeps) = problem.backfit(estimate)?;
    }
    *frames = estimate.frames;
    let curves = estimate.fits.iter().map(|fit| fit.as_ref().map(|fit| fit.series.curve())).collect();
    Ok(Fitted { curves, sweeps, not_promoted })
}

fn set_code(coded: &mut HostCodes, place: usize, point: Point) {
    coded.codes[place * coded.block..][..coded.block]
        .iter_mut()
        .zip(point)
        .for_each(|(code, value)| *code = value as f32);
}

/// Moves the codes at `places` onto the curve, and drops the places whose codes go to zero instead.
fn move_onto(series: Series, places: &mut Vec<usize>, coded: &mut HostCodes) -> Fit {
    let (locator, mut angles) = (Locator::of(series.clone()), Vec::new());
    places.retain(|&place| {
        let nearest = locator.nearer_than_zero(&widened(coded.code(place)));
        set_code(coded, place, nearest.map_or(Point::default(), |nearest| nearest.point));
        angles.extend(nearest.map(|nearest| nearest.angle));
        nearest.is_some()
    });
    Fit::new(series, Vec::new(), angles)
}

impl<C: Context> Problem<'_, C> {
    fn backfit(&self, mut estimate: Estimate) -> Result<(Estimate, u64)> {
        let (least_share, mut share, mut loss) = (1.0 / estimate.coded.k as f64, 1.0_f64, self.loss(&estimate)?);
        for sweep in 1..=MAX_SWEEPS {
            let next = self.sweep(&estimate, share)?;
            let next_loss = self.loss(&next)?;
            if next_loss <= (1.0 + TOLERANCE) * loss {
                let settled = loss - next_loss <= TOLERANCE * loss;
                (estimate, loss) = (next, next_loss);
                if !settled {
                    continue;
                }
            } else if share > least_share {
                share = (0.7 * share).max(least_share);
                continue;
            }
            return Ok((estimate, sweep));
        }
        Ok((estimate, MAX_SWEEPS))
    }

    /// Lets `work` use the estimate's selection and its residual.
    fn with_residual<R>(
        &self,
        estimate: &Estimate,
        work: impl FnOnce(&Selection<'_, C>, Buffer<f32, C>) -> Result<R>,
    ) -> Result<R> {
        let (context, shape) = (self.rows.context(), estimate.frames.shape());
        let atoms = Buffer::from_slice(context, estimate.frames.values())?;
        let selection = Selection::new(shape, &atoms, &self.indices, self.rows.len() / shape.width)?;
        work(&selection, selection.residual(self.rows, &Buffer::from_slice(context, &estimate.coded.codes)?, None)?)
    }

    fn loss(&self, estimate: &Estimate) -> Result<f64> {
        self.with_residual(estimate, |selection, residual| {
            Ok(frames::squared_lengths(residual, selection.shape().width)?.iter().sum())
        })
    }

    fn sweep(&self, old: &Estimate, share: f64) -> Result<Estimate> {
        let (context, mut new) = (self.rows.context(), old.clone());
        let (width, block) = (old.frames.shape().width, old.coded.block);
        let pulls = self.with_residual(old, |selection, residual| {
            let projections = selection.project(&residual)?.to_vec()?;
            let target = |&place: &usize| {
                let (code, pull) = (widened(old.coded.code(place)), widened(&projections[place * block..][..block]));
                std::array::from_fn(|axis| code[axis] + share * pull[axis])
            };
            for (fit, places) in new.fits.iter_mut().zip(&self.places) {
                match fit {
                    Some(fit) => fit.targets = places.iter().map(target).collect(),
                    None => places.iter().for_each(|place| set_code(&mut new.coded, *place, target(place))),
                }
            }
            fitting::improve(context, new.fits.iter_mut().flatten(), share)?;
            for (fit, places) in
                new.fits.iter_mut().zip(&self.places).filter_map(|(fit, places)| Some((fit.as_mut()?, places)))
            {
                places
                    .iter()
                    .zip(&fit.angles)
                    .for_each(|(&place, &angle)| set_code(&mut new.coded, place, fit.series.at(angle).point));
                fit.targets = Vec::new();
            }
            let mut pulls = Buffer::zeros(context, old.frames.values().len())?;
            selection.accumulate(&residual, &Buffer::from_slice(context, &new.coded.codes)?, &mut pulls)?;
            pulls.to_vec()
        })?;

        // The frame that best turns the new codes into the targets is the polar factor of their product.
        let sums = pulls.chunks_exact(block * width).zip(&self.places);
        for (frame, (pull, places)) in new.frames.each_mut().zip(sums).filter(|(_, sums)| sums.1.len() >= block) {
            let entry = |i: usize, j: usize| {
                places.iter().map(|&at| f64::from(new.coded.code(at)[i]) * f64::from(old.coded.code(at)[j])).sum()
            };
            let mut product: Vec<f32> = pull.iter().map(|pull| share as f32 * pull).collect();
            algebra::add_product(&mut product, &DMatrix::from_fn(block, block, entry), frame, width);
            algebra::polar(&mut product, width);
            frame.copy_from_slice(&product);
        }
        Ok(new)
    }
}
