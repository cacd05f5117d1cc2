//! Exact top-k routing.

use std::sync::Arc;

use manylane::Result;
use manylane::sae::{Dictionary, DictionaryBuilder};
use pyo3::prelude::*;

use crate::call::{Arrays, Call, Size, Task, Watch};
use crate::input::{Borrower, Input};
use crate::output::{PerContext, Real, Results};

/// Atoms, which are prepared on a backend when they are first routed through there.
#[pyclass(frozen, module = "manylane._native")]
pub struct Prepared {
    atoms: Input,
    block: usize,
    dictionaries: PerContext,
}

#[pymethods]
impl Prepared {
    #[new]
    fn new(atoms: Input, block: usize) -> Self {
        Self { atoms, block, dictionaries: PerContext::default() }
    }

    /// Selects the `k` best blocks for each row.
    fn route(slf: Bound<'_, Self>, call: Call, rows: Input, k: usize) -> PyResult<Arrays> {
        let Self { atoms, block, .. } = slf.get();
        let size = Size::of_routing(call.lanes(), atoms.axis_from_end(0), atoms.axis_from_end(1), (k, block));
        call.run(slf.py(), size, Routing { prepared: slf.clone().unbind(), rows, k })
    }
}

impl Prepared {
    fn on<C: Borrower>(&self, context: &C) -> Result<Arc<Dictionary<C>>> {
        let builder = DictionaryBuilder::new(self.atoms.axis_from_end(0)).block(self.block);
        self.dictionaries.get_or_make(|| builder.build_resident(self.atoms.buffer(context)?))
    }
}

struct Routing {
    prepared: Py<Prepared>,
    rows: Input,
    k: usize,
}

impl Task for Routing {
    fn run<T: Real, C: Borrower>(&self, context: &C, watch: Option<Watch<'_>>, results: &mut Results) -> Result<()> {
        let (dictionary, block) = (self.prepared.get().on(context)?, self.prepared.get().block);
        // Long work on rows from the host goes in chunks, which can be cancelled and need not fit on a GPU together.
        if let (Some(watch), Some(rows)) = (watch, self.rows.on_host::<f32>()?) {
            let values = rows.as_slice().unwrap_or_default();
            let routing = dictionary.route_with_progress(values, self.k, watch)?;
            results.add("indices", &[routing.k], routing.indices)?;
            results.add("gates", &[routing.k], routing.gates)?;
            results.add("codes", &[routing.k, block], routing.codes)?;
            return results.add("status", &[], routing.statuses.iter().map(|status| status.code()).collect());
        }
        let codes = Arc::new(dictionary.route_resident(&self.rows.buffer(context)?, self.k)?);
        results.share("indices", &[codes.k()], &codes, |codes| codes.indices())?;
        results.share("gates", &[codes.k()], &codes, |codes| codes.gates())?;
        results.share("codes", &[codes.k(), block], &codes, |codes| codes.codes())?;
        results.share("status", &[], &codes, |codes| codes.status_codes())
    }
}
