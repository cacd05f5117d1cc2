//! `arrow`.

use std::ops::Range;
use std::path::PathBuf;

use la_io::{Archive, Array, Inputs, OutputDir};
use manylane::arrow::{ArrowBatch, ArrowShape};
use manylane::{Buffer, Context, Job, Work};

use super::{PIECE_VALUES, Stored, read, shown, transposed};
use crate::failure::{Failure, Result};
use crate::report::{Report, Tally};
use crate::session::{Dtype, Session};

#[derive(clap::Args, Debug)]
pub struct Arguments {
    /// An archive of offsets (S+1), h_tt (rows, d, d), h_tb (rows, d, k), g_t (rows, d), h_bb (S, k, k) and g_b (S, k)
    #[arg(long, value_name = "S.npz")]
    systems: PathBuf,
    /// Added to the diagonal of every h_tt
    #[arg(long, value_name = "R", default_value_t = 0.0, allow_hyphen_values = true)]
    ridge_t: f64,
    /// Added to the diagonal of every h_bb
    #[arg(long, value_name = "R", default_value_t = 0.0, allow_hyphen_values = true)]
    ridge_beta: f64,
    /// The type to compute and write in
    #[arg(long, value_enum, default_value_t)]
    pub(super) dtype: Dtype,
    /// The folder for delta_t.npy, delta_beta.npy, log_det.npy, status.npy and failed_row.npy
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
}

/// The arrays of an archive, whose shapes agree.
struct Systems {
    offsets: Vec<usize>,
    d: usize,
    k: usize,
    h_tt: Array,
    h_tb: Array,
    g_t: Array,
    h_bb: Array,
    g_b: Array,
}

impl Systems {
    fn open(archive: &Archive) -> Result<Self> {
        let (h_tb, offsets) = (archive.array("h_tb")?, archive.array("offsets")?);
        let [rows, d, k] = h_tb.axes(["rows", "d", "k"])?;
        let offsets = read_offsets(&offsets, rows)?;
        let count = offsets.len() - 1;
        let shaped = |name, expected: &[usize]| {
            let array = archive.array(name)?;
            if array.shape() == expected {
                return Ok(array);
            }
            let (found, expected, couplings) = (shown(array.shape()), shown(expected), shown(h_tb.shape()));
            Err(array.error(format!(
                "the shape is {found}, but must be {expected}: offsets describes {count} systems, and h_tb is {couplings}"
            )))
        };
        Ok(Self {
            h_tt: shaped("h_tt", &[rows, d, d])?,
            g_t: shaped("g_t", &[rows, d])?,
            h_bb: shaped("h_bb", &[count, k, k])?,
            g_b: shaped("g_b", &[count, k])?,
            h_tb,
            offsets,
            d,
            k,
        })
    }

    fn count(&self) -> usize {
        self.offsets.len() - 1
    }

    fn rows(&self, systems: &Range<usize>) -> Range<usize> {
        self.offsets[systems.start]..self.offsets[systems.end]
    }

    /// Roughly how many values some systems have.
    fn values(&self, systems: &Range<usize>) -> f64 {
        let (d, k) = (self.d as f64, self.k as f64);
        self.rows(systems).len() as f64 * d * (d + k + 2.0) + systems.len() as f64 * (2.0 * k * (k + 1.0) + 32.0)
    }

    /// The systems from `first` on that fit in a piece, and at least one.
    fn piece(&self, first: usize) -> Range<usize> {
        let fits = |&end: &usize| self.values(&(first..end)) <= PIECE_VALUES as f64;
        first..(first + 2..=self.count()).take_while(fits).last().unwrap_or(first + 1)
    }

    fn upload<T: Stored, C: Context>(
        &self,
        context: &C,
        systems: &Range<usize>,
        ridges: [T; 2],
    ) -> Result<ArrowBatch<T, C>> {
        let (&Self { d, k, .. }, rows) = (self, &self.rows(systems));
        let shapes: Vec<_> =
            systems.clone().map(|index| ArrowShape { rows: self.rows(&(index..index + 1)).len(), d, k }).collect();
        let mut batch = ArrowBatch::zeros(context, &shapes)?;
        let inputs = batch.inputs_mut();
        inputs.blocks = Buffer::from_vec(context, transposed(read(&self.h_tt, rows, d.saturating_mul(d))?, d, d))?;
        inputs.couplings = Buffer::from_vec(context, read(&self.h_tb, rows, d.saturating_mul(k))?)?;
        inputs.row_gradients = Buffer::from_vec(context, read(&self.g_t, rows, d)?)?;
        inputs.borders = Buffer::from_vec(context, transposed(read(&self.h_bb, systems, k * k)?, k, k))?;
        inputs.border_gradients = Buffer::from_vec(context, read(&self.g_b, systems, k)?)?;
        inputs.row_ridges.write(0, &vec![ridges[0]; systems.len()])?;
        inputs.border_ridges.write(0, &vec![ridges[1]; systems.len()])?;
        Ok(batch)
    }
}

fn read_offsets(array: &Array, rows: usize) -> Result<Vec<usize>> {
    array.axes(["systems + 1"])?;
    let offsets = array.read_integers()?;
    let cause = match (offsets.first(), offsets.windows(2).position(|pair| pair[0] > pair[1]), offsets.last()) {
        (None, ..) => "it is empty, but must hold one more value than there are systems".to_owned(),
        (Some(&first), ..) if first != 0 => format!("the first offset is {first}, but must be 0"),
        (_, Some(at), _) => {
            format!("offset {} is {}, less than the {} before it", at + 1, offsets[at + 1], offsets[at])
        }
        (.., Some(&last)) if last as usize != rows => format!("the last offset is {last}, but h_tb has {rows} rows"),
        _ => return Ok(offsets.into_iter().map(|offset| offset as usize).collect()),
    };
    Err(array.error(cause).into())
}

struct Steps<'a, T> {
    systems: &'a Systems,
    ridges: [T; 2],
    out: &'a mut OutputDir,
}

impl<T: Stored> Job for Steps<'_, T> {
    type Output = Result<Tally>;

    fn work(&self) -> Work {
        Work::arrow(self.systems.g_t.shape()[0], self.systems.d, self.systems.k).in_precision(T::KIND)
    }

    fn run<C: Context>(self, context: &C) -> Result<Tally> {
        let (systems, count) = (self.systems, self.systems.count());
        let mut delta_t = self.out.npy::<T>("delta_t.npy", systems.g_t.shape())?;
        let mut delta_beta = self.out.npy::<T>("delta_beta.npy", systems.g_b.shape())?;
        let mut log_det = self.out.npy::<T>("log_det.npy", &[count])?;
        let mut status = self.out.npy("status.npy", &[count])?;
        let mut failed_row = self.out.npy("failed_row.npy", &[count])?;
        let (mut tally, mut done) = (Tally::default(), 0);
        while done < count {
            let piece = systems.piece(done);
            let mut batch = systems.upload(context, &piece, self.ridges)?;
            batch.solve()?;
            delta_t.write(&batch.outputs().row_steps.to_vec()?)?;
            delta_beta.write(&batch.outputs().border_steps.to_vec()?)?;
            log_det.write(&batch.outputs().log_dets.to_vec()?)?;
            status.write(&tally.add(&batch.statuses()?))?;
            failed_row.write(&batch.outputs().failed_rows.to_vec()?)?;
            done = piece.end;
        }
        [delta_t, delta_beta, log_det].into_iter().try_for_each(|file| file.finish())?;
        [status, failed_row].into_iter().try_for_each(|file| file.finish())?;
        Ok(tally)
    }
}

pub(super) fn run<T: Stored>(arguments: &Arguments, session: &Session) -> Result<Report> {
    let ridge = |flag, value: f64| match T::of(value) {
        ridge if ridge.is_finite() => Ok(ridge),
        _ => Err(Failure::input(format!("{flag}: {value:e} is not a finite {}", std::any::type_name::<T>()))),
    };
    let ridges = [ridge("--ridge-t", arguments.ridge_t)?, ridge("--ridge-beta", arguments.ridge_beta)?];
    let systems = Systems::open(&Archive::open(&arguments.systems)?)?;
    let mut out = OutputDir::create(&arguments.out)?.sparing(Inputs::new([&arguments.systems]));
    let tally = session.run(Steps { systems: &systems, ridges, out: &mut out })?;
    out.commit()?;
    let report = Report::new().lanes("systems", &tally).field("rows", systems.h_tb.shape()[0]);
    Ok(report.field("d", systems.d).field("k", systems.k))
}
