//! A batch of arrow systems that stays on its context.

use la_core::backend::check;
use la_core::solver::ArrowSystems;
use la_core::{Buffer, Context, Error, Result, Scalar, Status};

use super::{ArrowInputs, ArrowOutputs, ArrowPlace, ArrowShape, ArrowSolutions, ArrowSystem};

/// Short parts are gathered on the host until they fill a transfer of this many elements.
const TRANSFER: usize = 1 << 16;

/// Arrow systems of fixed shapes, with their results, on a context.
///
/// Fill the inputs, from the host or with other kernels, and [`solve`](Self::solve) as often as
/// you like: the inputs are left as they are, and after the first solve nothing is allocated or
/// read back.
///
/// ```
/// use manylane::prelude::*;
///
/// let indefinite = ArrowSystem::new(ArrowShape { rows: 1, d: 1, k: 0 }).rows(&[-1.0], &[], &[-4.0]);
/// let mut batch = ArrowBatch::from_systems(&Cpu::new()?, &[indefinite])?;
/// batch.solve()?;
/// assert_eq!(batch.statuses()?, [Status::NotPositiveDefinite]);
/// batch.set_ridges(0, 5.0, 0.0)?;
/// batch.solve()?;
/// assert_eq!(batch.outputs().row_steps.to_vec()?, [1.0]);
/// # Ok::<(), manylane::Error>(())
/// ```
#[derive(Debug)]
pub struct ArrowBatch<T: Scalar, C: Context> {
    systems: ArrowSystems<T, C>,
}

impl<T: Scalar, C: Context> ArrowBatch<T, C> {
    /// Systems of these shapes, with every input zero.
    pub fn zeros(context: &C, shapes: &[ArrowShape]) -> Result<Self> {
        Ok(Self { systems: ArrowSystems::zeros(context, shapes)? })
    }

    /// A copy of systems on the host.
    pub fn from_systems(context: &C, systems: &[ArrowSystem<'_, T>]) -> Result<Self> {
        systems.iter().enumerate().try_for_each(|(index, system)| check_lengths(index, system))?;
        let shapes: Vec<_> = systems.iter().map(|system| system.shape).collect();
        let mut batch = Self::zeros(context, &shapes)?;
        let (inputs, each) = (batch.inputs_mut(), || systems.iter());
        upload(&mut inputs.blocks, each().map(|system| system.blocks))?;
        upload(&mut inputs.couplings, each().map(|system| system.couplings))?;
        upload(&mut inputs.row_gradients, each().map(|system| system.row_gradients))?;
        upload(&mut inputs.borders, each().map(|system| system.border))?;
        upload(&mut inputs.border_gradients, each().map(|system| system.border_gradient))?;
        upload(&mut inputs.row_ridges, each().map(|system| std::slice::from_ref(&system.row_ridge)))?;
        upload(&mut inputs.border_ridges, each().map(|system| std::slice::from_ref(&system.border_ridge)))?;
        Ok(batch)
    }

    /// The number of systems.
    pub fn len(&self) -> usize {
        self.places().len()
    }

    /// Whether there are no systems.
    pub fn is_empty(&self) -> bool {
        self.places().is_empty()
    }

    /// Each system's shape, and its part of each input and output.
    pub fn places(&self) -> &[ArrowPlace] {
        self.systems.places()
    }

    /// The systems.
    pub fn inputs(&self) -> &ArrowInputs<T, C> {
        self.systems.inputs()
    }

    /// The systems, to be filled. A buffer may be exchanged for another of the same length.
    pub fn inputs_mut(&mut self) -> &mut ArrowInputs<T, C> {
        self.systems.inputs_mut()
    }

    /// The results, for other kernels to read. They are zero until a system is first solved.
    pub fn outputs(&self) -> &ArrowOutputs<T, C> {
        self.systems.outputs()
    }

    /// The inputs to write and the outputs to read, for a kernel that does both.
    pub fn parts_mut(&mut self) -> (&mut ArrowInputs<T, C>, &ArrowOutputs<T, C>) {
        self.systems.parts_mut()
    }

    /// Sets what system `index` adds to the diagonal of its blocks, and to that of its border.
    pub fn set_ridges(&mut self, index: usize, rows: T, border: T) -> Result<()> {
        check::index("arrow", "system", index, self.len())?;
        self.inputs_mut().row_ridges.write(index, &[rows])?;
        self.inputs_mut().border_ridges.write(index, &[border])
    }

    /// Solves every system.
    pub fn solve(&mut self) -> Result<()> {
        self.systems.step(None)
    }

    /// Solves the systems whose flag is not 0. The others keep their results.
    pub fn solve_where(&mut self, active: &Buffer<i32, C>) -> Result<()> {
        self.systems.step(Some(active))
    }

    /// Reads each system's status.
    pub fn statuses(&self) -> Result<Vec<Status>> {
        Status::from_codes(&self.outputs().status_codes.to_vec()?)
    }

    /// Reads all results.
    pub fn read(&self) -> Result<ArrowSolutions<T>> {
        ArrowSolutions::read(self.places(), self.outputs())
    }
}

fn check_lengths<T>(index: usize, system: &ArrowSystem<'_, T>) -> Result<()> {
    let ArrowShape { rows, d, k } = system.shape;
    for (name, values, dimensions) in [
        ("blocks", system.blocks, &[rows, d, d][..]),
        ("couplings", system.couplings, &[rows, d, k]),
        ("row gradients", system.row_gradients, &[rows, d]),
        ("border", system.border, &[k, k]),
        ("border gradient", system.border_gradient, &[k]),
    ] {
        let (expected, found) = (check::count("arrow", dimensions)?, values.len());
        if found != expected {
            let shape = format!("rows = {rows}, d = {d}, k = {k}");
            let reason = format!("system {index} ({shape}) needs {expected} values for its {name}, but has {found}");
            return Err(Error::invalid("arrow", reason));
        }
    }
    Ok(())
}

/// Writes `parts` one after another.
fn upload<'a, T: Scalar, C: Context>(buffer: &mut Buffer<T, C>, parts: impl Iterator<Item = &'a [T]>) -> Result<()> {
    let (mut gathered, mut written) = (Vec::new(), 0);
    for part in parts {
        if gathered.len() + part.len() > TRANSFER {
            buffer.write(written, &gathered)?;
            written += gathered.len();
            gathered.clear();
        }
        if part.len() > TRANSFER {
            buffer.write(written, part)?;
            written += part.len();
        } else {
            gathered.extend_from_slice(part);
        }
    }
    buffer.write(written, &gathered)
}
