//! Exact top-k routing.

use std::sync::Arc;

use manylane::sae::DictionaryBuilder;
use manylane::{Result, ScalarKind, Work};
use pyo3::prelude::*;

use crate::call::{Arrays, Call, Size, Task, Watch, identity};
use crate::input::{Borrower, Input};
use crate::output::{Real, Results};

/// Selects the `k` best blocks of atoms for each row.
#[pyfunction]
pub fn route(py: Python<'_>, call: Call, rows: Input, atoms: Input, k: usize, block: usize) -> PyResult<Arrays> {
    let (width, count) = (atoms.axis_from_end(0), atoms.axis_from_end(1));
    let size = Size {
        kind: ScalarKind::F32,
        work: Work::routing(call.lanes(), width, count),
        // The products run on wide integer or tensor units.
        most_operations: (width * count) as f64 / 4.0,
        identity: identity((width, count, k, block)),
    };
    call.run(py, size, Routing { rows, atoms, k, block })
}

struct Routing {
    rows: Input,
    atoms: Input,
    k: usize,
    block: usize,
}

impl Task for Routing {
    fn run<T: Real, C: Borrower>(&self, context: &C, watch: Option<&Watch>, results: &mut Results) -> Result<()> {
        let builder = DictionaryBuilder::new(self.atoms.axis_from_end(0)).block(self.block);
        let dictionary = builder.build_resident(self.atoms.buffer(context)?)?;
        // Long work on rows from the host goes in chunks, which can be cancelled and need not fit on a GPU together.
        if let (Some(watch), Some(rows)) = (watch, self.rows.on_host::<f32>()?) {
            let values = rows.as_slice().unwrap_or_default();
            let routing = dictionary.route_with_progress(values, self.k, |progress| watch.report(progress))?;
            results.add("indices", &[routing.k], routing.indices)?;
            results.add("gates", &[routing.k], routing.gates)?;
            results.add("codes", &[routing.k, self.block], routing.codes)?;
            return results.add("status", &[], routing.statuses.iter().map(|status| status.code()).collect());
        }
        let codes = Arc::new(dictionary.route_resident(&self.rows.buffer(context)?, self.k)?);
        results.share("indices", &[codes.k()], &codes, |codes| codes.indices())?;
        results.share("gates", &[codes.k()], &codes, |codes| codes.gates())?;
        results.share("codes", &[codes.k(), self.block], &codes, |codes| codes.codes())?;
        results.share("status", &[], &codes, |codes| codes.status_codes())
    }
}
