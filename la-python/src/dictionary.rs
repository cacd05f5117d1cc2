//! Trained dictionaries: their files, and their use.

use std::ops::ControlFlow;
use std::path::PathBuf;
use std::sync::Arc;

use manylane::sae::{Format, Model, Padded, ResidentModel, RowFile, RowSlice, RowSource};
use manylane::{Progress, Result};
use pyo3::prelude::*;

use crate::call::{Arrays, Call, Size, Task, Watch};
use crate::error::{choose, guarded, invalid};
use crate::input::{Borrower, Input};
use crate::output::{PerContext, Real, Results};
use crate::sparse::size_of_product;

/// `None` is manylane's own.
pub fn format_named(name: &str) -> PyResult<Option<Format>> {
    let formats = [
        ("manylane", None),
        ("saelens", Some(Format::SaeLens)),
        ("sparsify", Some(Format::Sparsify)),
        ("npy", Some(Format::Npy)),
    ];
    choose("format", name, &formats)
}

/// A model, which is copied to a backend when it is first used there.
#[pyclass(frozen, module = "manylane._native")]
pub struct Dictionary {
    pub model: Arc<Model>,
    resident: PerContext,
}

impl From<Arc<Model>> for Dictionary {
    fn from(model: Arc<Model>) -> Self {
        Self { model, resident: PerContext::default() }
    }
}

/// Rows on the host: an array, or files and folders of them.
#[derive(FromPyObject)]
enum Source {
    Array(Input),
    Paths(Vec<PathBuf>),
}

impl Source {
    fn read<R>(&self, work: impl FnOnce(&dyn RowSource) -> Result<R>) -> Result<R> {
        match self {
            Self::Paths(paths) => work(&RowFile::open_all(paths)?),
            Self::Array(array) => {
                let values = array.on_host::<f32>()?.ok_or_else(|| invalid("the rows must be on the host"))?;
                work(&RowSlice::new(values.as_slice().unwrap_or_default(), array.axis_from_end(0))?)
            }
        }
    }
}

#[pymethods]
impl Dictionary {
    #[new]
    fn load(py: Python<'_>, path: PathBuf) -> PyResult<Self> {
        py.detach(|| guarded(|| Ok(Arc::new(Model::load(path)?).into())))
    }

    /// The same model, for another [`Backend`](crate::backend::Backend).
    fn shared(&self) -> Self {
        Arc::clone(&self.model).into()
    }

    fn save(&self, py: Python<'_>, folder: PathBuf, format: &str) -> PyResult<()> {
        let format = format_named(format)?;
        py.detach(|| {
            guarded(|| format.map_or_else(|| self.model.save(&folder), |format| self.model.export(format, &folder)))
        })
    }

    /// The width, the output's width, the blocks, and the atoms in each.
    #[getter]
    fn sizes(&self) -> [usize; 4] {
        let shape = self.model.shape();
        [shape.width, self.model.output_width(), shape.blocks, shape.block]
    }

    #[getter]
    fn k(&self) -> Option<usize> {
        self.model.k()
    }

    #[getter]
    fn is_transcoder(&self) -> bool {
        self.model.is_transcoder()
    }

    #[getter]
    fn has_curves(&self) -> bool {
        self.model.curves().next().is_some()
    }

    #[getter]
    fn decodes_with_rows(&self) -> bool {
        self.model.decodes_with_rows()
    }

    #[getter]
    fn metadata(&self) -> String {
        self.model.metadata()
    }

    /// Copies of the `decoder` and the `offset`.
    fn weights(&self) -> PyResult<Arrays> {
        let (mut results, width) = (Results::new(Vec::new(), None), self.model.output_width());
        guarded(|| {
            results.add("decoder", &[self.model.shape().atoms(), width], self.model.decoder().to_vec())?;
            results.add("offset", &[width], self.model.offset().to_vec())
        })?;
        Ok(results.arrays)
    }

    fn encode(slf: Bound<'_, Self>, call: Call, rows: Input, entries: Option<usize>) -> PyResult<Arrays> {
        let size = slf.get().size_of_encoding(call.lanes());
        call.run(slf.py(), size, Using(slf.clone().unbind(), Use::Encode { rows, entries }))
    }

    /// `indices` is (rows, entries).
    fn decode(slf: Bound<'_, Self>, call: Call, indices: Input, codes: Input, rows: Option<Input>) -> PyResult<Arrays> {
        let size = size_of_product("decode", &indices, slf.get().model.output_width());
        call.run(slf.py(), size, Using(slf.clone().unbind(), Use::Decode { indices, codes, rows }))
    }

    #[staticmethod]
    fn count_rows(rows: Source) -> PyResult<usize> {
        guarded(|| rows.read(|rows| Ok(rows.count())))
    }

    /// The call's lanes are the rows.
    fn evaluate(slf: Bound<'_, Self>, call: Call, rows: Source, targets: Option<Source>) -> PyResult<Arrays> {
        let size = slf.get().size_of_encoding(call.lanes());
        call.run(slf.py(), size, Using(slf.clone().unbind(), Use::Evaluate { rows, targets }))
    }

    /// The call's lanes are the rows.
    fn features(slf: Bound<'_, Self>, call: Call, rows: Source, top: usize) -> PyResult<Arrays> {
        let size = slf.get().size_of_encoding(call.lanes());
        call.run(slf.py(), size, Using(slf.clone().unbind(), Use::Features { rows, top }))
    }
}

impl Dictionary {
    fn size_of_encoding(&self, rows: usize) -> Size {
        let shape = self.model.shape();
        Size::of_routing(rows, shape.width, shape.atoms(), ("encode", shape.block, self.model.k()))
    }
}

enum Use {
    Encode { rows: Input, entries: Option<usize> },
    Decode { indices: Input, codes: Input, rows: Option<Input> },
    Evaluate { rows: Source, targets: Option<Source> },
    Features { rows: Source, top: usize },
}

struct Using(Py<Dictionary>, Use);

impl Task for Using {
    fn run<T: Real, C: Borrower>(&self, context: &C, watch: Option<Watch<'_>>, results: &mut Results) -> Result<()> {
        let Dictionary { model, resident } = self.0.get();
        let resident: Arc<ResidentModel<C>> = resident.get_or_make(|| model.on(context))?;
        let report = |progress: Progress| watch.map_or(ControlFlow::Continue(()), |watch| watch(progress));
        match &self.1 {
            &Use::Encode { ref rows, entries } => {
                encode(&resident, context, (rows, entries), self.0.get().has_curves(), results)
            }
            Use::Decode { indices, codes, rows } => {
                let (count, rows) =
                    (indices.axis_from_end(1), rows.as_ref().map(|rows| rows.buffer(context)).transpose()?);
                let decoded = resident.decode_resident(
                    count,
                    &indices.indices(context)?,
                    &codes.buffer(context)?,
                    rows.as_ref(),
                )?;
                results.share("rows", &[model.output_width()], &Arc::new(decoded), |rows| rows)
            }
            Use::Evaluate { rows, targets } => {
                let figures = rows.read(|rows| match targets {
                    Some(targets) => targets.read(|targets| resident.evaluate_against(rows, targets, report)),
                    None => resident.evaluate_with_progress(rows, report),
                })?;
                *results = Results::new(Vec::new(), None);
                results.add("fvu", &[], vec![figures.fvu])?;
                results.add("mean_active", &[], vec![figures.mean_active])?;
                results.add("dead_fraction", &[], vec![figures.dead_fraction])?;
                results.add("failed_rows", &[], vec![figures.failed_rows as i64])
            }
            &Use::Features { ref rows, top } => {
                let features = rows.read(|rows| resident.features(rows, top, report))?;
                let (numbers, strengths): (Vec<i64>, Vec<f32>) = features.top_rows_in_places(top).unzip();
                *results = Results::new(Vec::new(), None);
                results.add("top_rows", &[features.top_rows.len(), top], numbers)?;
                results.add("top_codes", &[features.top_rows.len(), top], strengths)?;
                results.add("failed_rows", &[], vec![features.failed_rows as i64])?;
                results.add("frequency", &[features.top_rows.len()], features.frequency)
            }
        }
    }
}

fn encode<C: Borrower>(
    model: &ResidentModel<C>,
    context: &C,
    (rows, entries): (&Input, Option<usize>),
    has_curves: bool,
    results: &mut Results,
) -> Result<()> {
    let block = model.shape().block;
    let code_axes = |entries: usize| if block > 1 { vec![entries, block] } else { vec![entries] };
    // Rows from the host go in chunks, which need not fit on a GPU together.
    if let Some(rows) = rows.on_host::<f32>()? {
        let Padded { entries, indices, codes, angles, status_codes } =
            model.encode(rows.as_slice().unwrap_or_default())?.padded(entries)?;
        results.add("indices", &[entries], indices)?;
        results.add("codes", &code_axes(entries), codes)?;
        has_curves.then(|| results.add("angles", &[entries], angles)).transpose()?;
        return results.add("status", &[], status_codes);
    }
    let coded = Arc::new(model.encode_resident(&rows.buffer(context)?, entries)?);
    results.share("indices", &[coded.entries], &coded, |coded| &coded.indices)?;
    results.share("codes", &code_axes(coded.entries), &coded, |coded| &coded.codes)?;
    has_curves.then(|| results.share("angles", &[coded.entries], &coded, |coded| &coded.angles)).transpose()?;
    results.share("status", &[], &coded, |coded| &coded.status_codes)
}
