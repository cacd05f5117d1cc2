//! What is compiled from a system, for each way of solving it.

use la_core::Result;
use la_core::program::build::Program;

use super::model::Model;
use super::system::System;
use super::variant::{OdeMethod, Variant};
use super::{bdf, fused};

#[derive(Debug)]
pub(super) enum Plan {
    Fused(Box<Program>),
    Bdf(Box<bdf::Programs>),
}

impl Plan {
    pub fn new(system: &System, variant: Variant) -> Result<Self> {
        variant.check(system)?;
        let model = Model::new(system, variant)?;
        Ok(match model.variant.method {
            OdeMethod::Tsit5 => Self::Fused(fused::program(&model, fused::tsit5::attempt)?.into()),
            OdeMethod::Rosenbrock => Self::Fused(fused::program(&model, fused::rosenbrock::attempt)?.into()),
            OdeMethod::Bdf => Self::Bdf(Box::new(bdf::Programs::new(&model)?)),
        })
    }
}
