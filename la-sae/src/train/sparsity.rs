//! Which codes a batch keeps.
//!
//! A cut through the whole batch is found in tiers. All rows are routed with room to spare. Those whose whole list lies
//! above the cut so far may have more there, and are routed again for a longer list, which can only raise the cut.

use la_core::dictionary::{Atoms, Codes, DictionaryShape, KeptCodes, MAX_K, Selection, nth_largest};
use la_core::{Buffer, Context, Element, Error, Result};

use super::counting::{self, Span, Tally};
use super::ranks::Ranks;

/// The first tier's lists are this many times the mean, and each later tier's this many times the one before.
const FIRST_ROOM: usize = 2;
const GROWTH: usize = 4;
const LEAST_ROOM: usize = 8;

#[derive(Clone, Copy)]
pub(super) enum Rule {
    /// The `k` largest gates of each row.
    TopK(usize),
    /// The largest gates of the batch, `k` for each row. Gates that tie with the first one left out are left out too.
    BatchTopK(usize),
    /// The gates above a threshold, of which a row has about `k`.
    Above { threshold: f32, k: usize },
}

pub(super) struct Kept<C: Context> {
    pub(super) codes: KeptCodes<C>,
    /// Under a cut, the least gate that any rank kept, if one kept any.
    pub(super) least: Option<f32>,
}

/// One rank's atoms.
pub(super) struct Selector<'a, C: Context> {
    pub(super) ranks: &'a Ranks<C>,
    pub(super) encoder: &'a Atoms<C>,
    /// What each atom's code exceeds its gate by. They count only under a cut.
    pub(super) margins: Option<&'a Buffer<f32, C>>,
}

/// The lists of some rows of the batch.
struct Tier<C: Context> {
    rows: Vec<u32>,
    routed: Codes<C>,
}

/// What is kept of the tiers so far.
struct Cut {
    spans: Vec<Span>,
    /// The rows that keep their whole list in the last tier.
    full: Vec<u32>,
    least: f32,
    has_failed: bool,
}

impl Cut {
    /// Reads each tier's tallies. A later tier replaces an earlier one for its rows.
    fn read<C: Context>(tiers: &[Tier<C>], tallies: &[Buffer<f32, C>]) -> Result<Self> {
        let spans = vec![Span::default(); tiers[0].rows.len()];
        let (mut cut, mut first) = (Self { spans, full: Vec::new(), least: f32::INFINITY, has_failed: false }, 0);
        for (tier, tallies) in tiers.iter().zip(tallies) {
            cut.full.clear();
            for (&row, tally) in tier.rows.iter().zip(bytemuck::cast_slice::<_, Tally>(&tallies.to_vec()?)) {
                let count = tally.count as usize;
                cut.spans[row as usize] = Span { first, count };
                cut.full.extend((count == tier.routed.k()).then_some(row));
                (cut.least, cut.has_failed) = (cut.least.min(tally.least), cut.has_failed || tally.count.is_nan());
                first += tier.routed.k();
            }
        }
        Ok(cut)
    }
}

impl<C: Context> Selector<'_, C> {
    pub(super) fn select(&self, rows: &Buffer<f32, C>, rule: Rule) -> Result<Kept<C>> {
        let k = match rule {
            Rule::TopK(k) => return Ok(Kept { codes: self.best_of_each_row(rows, k)?, least: None }),
            Rule::BatchTopK(k) | Rule::Above { k, .. } => k,
        };
        let (context, DictionaryShape { width, blocks: atoms, .. }) = (rows.context(), self.encoder.shape());
        let count = rows.len() / width;
        let mut room = (FIRST_ROOM * k).div_ceil(self.ranks.size()).clamp(LEAST_ROOM, MAX_K);

        let mut tiers = vec![Tier { rows: (0..count as u32).collect(), routed: self.encoder.route(rows, room)? }];
        // Every gate that any rank has seen.
        let mut seen = Buffer::scratch(context, 0)?;
        loop {
            let threshold = if let Rule::Above { threshold, .. } = rule {
                Buffer::from_slice(context, &[threshold])?
            } else {
                seen = concatenated(&[&seen, &self.ranks.join(&newest_gates(&tiers)?)?])?;
                nth_largest(&seen, k * count)?
            };
            let tallies = tiers.iter().map(|tier| counting::count_above(&tier.routed, &threshold));
            let mut cut = Cut::read(&tiers, &tallies.collect::<Result<Vec<_>>>()?)?;
            if room >= atoms {
                cut.full.clear();
            }
            let (is_open, least) = self.agree(&cut)?;
            if !is_open {
                let indices = concatenated(&tiers.iter().map(|tier| tier.routed.indices()).collect::<Vec<_>>())?;
                let gates = concatenated(&tiers.iter().map(|tier| tier.routed.gates()).collect::<Vec<_>>())?;
                let codes = counting::pack(&cut.spans, &indices, &gates, self.margins)?;
                return Ok(Kept { codes, least: Some(least).filter(|least| least.is_finite()) });
            }
            room = room.saturating_mul(GROWTH);
            let full = chosen_rows(rows, width, &cut.full, vec![1.0; cut.full.len()])?;
            let routed = self.encoder.route_unlimited(&full, room)?;
            tiers.push(Tier { rows: cut.full, routed });
        }
    }

    fn best_of_each_row(&self, rows: &Buffer<f32, C>, k: usize) -> Result<KeptCodes<C>> {
        let routed = self.encoder.route(rows, k)?;
        if self.ranks.group.is_none() {
            return Ok(routed.into());
        }
        let gates = self.ranks.gather(routed.gates().try_clone()?)?;
        let tallies = [counting::count_among_best(&routed, &gates, self.ranks.rank())?];
        let tiers = [Tier { rows: (0..routed.rows() as u32).collect(), routed }];
        let cut = Cut::read(&tiers, &tallies)?;
        self.agree(&cut)?;
        counting::pack(&cut.spans, tiers[0].routed.indices(), tiers[0].routed.gates(), None)
    }

    /// Whether any rank has a full list, and the least gate that any keeps. If a row failed on one, all fail.
    fn agree(&self, cut: &Cut) -> Result<(bool, f32)> {
        let all = self.ranks.exchange([cut.has_failed.into(), cut.full.len() as u64, cut.least.to_bits().into()])?;
        if all.iter().any(|&[has_failed, ..]| has_failed > 0) {
            return Err(Error::invalid("train", "the codes are no longer finite; try a lower learning rate"));
        }
        let least = all.iter().map(|&[.., least]| f32::from_bits(least as u32)).fold(f32::INFINITY, f32::min);
        Ok((all.iter().any(|&[_, full, _]| full > 0), least))
    }
}

/// The last tier's gates, less the leading ones that the tier before had too.
fn newest_gates<C: Context>(tiers: &[Tier<C>]) -> Result<Buffer<f32, C>> {
    let known = tiers.iter().rev().nth(1).map_or(0, |tier| tier.routed.k());
    let last = &tiers[tiers.len() - 1].routed;
    Ok(last.gates().as_vector(last.k(), last.rows())?.elements(known..)?.to_vector()?.into_buffer())
}

fn concatenated<E: Element, C: Context>(parts: &[&Buffer<E, C>]) -> Result<Buffer<E, C>> {
    let (mut all, mut done) = (Buffer::scratch(parts[0].context(), parts.iter().map(|part| part.len()).sum())?, 0);
    for part in parts {
        all.copy_from(done, part, 0, part.len())?;
        done += part.len();
    }
    Ok(all)
}

/// The chosen rows, each times its scale: a decoding with the rows as atoms.
pub(super) fn chosen_rows<C: Context>(
    rows: &Buffer<f32, C>,
    width: usize,
    chosen: &[u32],
    scales: Vec<f32>,
) -> Result<Buffer<f32, C>> {
    let (context, shape) = (rows.context(), DictionaryShape::of(rows.len(), width, 1)?);
    let (indices, scales) = (Buffer::from_slice(context, chosen)?, Buffer::from_vec(context, scales)?);
    Selection::new(shape, rows, &indices, chosen.len())?.decode(&scales, None)
}
