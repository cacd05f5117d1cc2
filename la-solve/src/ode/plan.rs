//! What is compiled from a system, for each way of solving it.

use la_core::Result;
use la_core::program::build::Program;

use super::model::Model;
use super::system::System;
use super::variant::{OdeMethod, Variant};
use super::{bdf, fused};
use crate::lane::Elimination;

#[derive(Debug)]
pub(super) enum Plan {
    Fused(Box<Program>),
    Bdf(Box<bdf::Programs>),
}

impl Plan {
    pub fn new(system: &System, variant: Variant, elimination: Option<&Elimination>) -> Result<Self> {
        let model = Model::new(system, variant, elimination)?;
        let fused = |method| Ok(Self::Fused(fused::program(&model, method)?.into()));
        match model.variant.method {
            OdeMethod::Tsit5 => fused(fused::tsit5::METHOD),
            OdeMethod::Vern9 => fused(fused::vern9::METHOD),
            OdeMethod::Rosenbrock => fused(fused::rosenbrock::METHOD),
            OdeMethod::Bdf => Ok(Self::Bdf(Box::new(bdf::Programs::new(&model)?))),
            OdeMethod::Auto => unreachable!("the cascade chooses a method first"),
        }
    }
}
