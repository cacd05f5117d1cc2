//! The differential equations of a fit, and where their parameters and doses come from.

use crate::ode::batch::{Batch, Variation};
use crate::ode::doses::LostDoses;
use crate::ode::sensitivities::Sensitivities;
use crate::ode::span::Span;
use crate::{Error, OdeModel, Result, Warning};

#[derive(Clone, Debug)]
pub(super) struct Dynamics {
    pub model: OdeModel,
    /// The column of the times.
    pub time: String,
    /// From the first time on, without end.
    pub span: Span,
    /// By those of the fit's parameters that are the model's own.
    pub sensitivities: Sensitivities,
    /// Which of the fit's parameters each of those is.
    pub fitted: Vec<usize>,
    /// The positions of the model's parameters that columns give.
    pub covariates: Vec<usize>,
    pub doses: Vec<DoseColumn>,
}

#[derive(Clone, Debug)]
pub(super) struct DoseColumn {
    pub state: usize,
    pub column: String,
}

impl Dynamics {
    pub fn new(model: &OdeModel, time: &str, parameters: &[String]) -> Result<Self> {
        let (mut fitted, mut positions) = (Vec::new(), Vec::new());
        for (j, name) in parameters.iter().enumerate() {
            let Some(slot) = model.namespace.slot(name) else { continue };
            if slot >= model.namespace.time_slot() {
                let cause = "is the time or a definition of the differential equations, and cannot be fitted";
                return Err(Error::Parameter { name: name.clone(), cause: cause.to_owned() });
            }
            fitted.push(j);
            positions.push(slot);
        }
        let first = model.times.first().copied().unwrap_or(0.0);
        let last = if model.times.last().is_some_and(|&last| last < first) { f64::NEG_INFINITY } else { f64::INFINITY };
        Ok(Self {
            model: model.clone(),
            time: time.to_owned(),
            span: Span { first, last, origin: 0.0 },
            sensitivities: Sensitivities::new(model, positions.clone(), &positions)?,
            fitted,
            covariates: Vec::new(),
            doses: Vec::new(),
        })
    }

    pub fn dose(&mut self, name: &str, column: &str) -> Result<()> {
        let refuse = |cause: &str| Error::Parameter { name: name.to_owned(), cause: cause.to_owned() };
        let state =
            self.model.states().iter().position(|state| state == name).ok_or_else(|| refuse("is not a state"))?;
        if self.doses.iter().any(|dose| dose.state == state && dose.column == column) {
            return Err(refuse("is given the doses of one column twice"));
        }
        self.doses.push(DoseColumn { state, column: column.to_owned() });
        Ok(())
    }

    pub fn find_covariates<E>(&mut self, has_column: &mut impl FnMut(&str) -> Result<bool, E>) -> Result<(), E> {
        self.covariates.clear();
        for (position, name) in self.model.parameters().iter().enumerate() {
            if !self.sensitivities.positions.contains(&position) && has_column(name)? {
                self.covariates.push(position);
            }
        }
        Ok(())
    }

    pub fn covariate_names(&self) -> impl Iterator<Item = &str> {
        self.covariates.iter().map(|&position| self.model.parameters()[position].as_str())
    }

    /// The warning, if the model's own parameters put one of its doses before the start.
    pub fn lost_doses(&self) -> Result<Option<Warning>> {
        let as_written = Variation { lanes: 1, positions: &[], value: &|_, _| f64::NAN, listed_doses: &[], times: &[] };
        let mut lost = LostDoses::default();
        lost.look(&Batch::<f64>::new(&self.model, &self.sensitivities, self.span, &as_written)?.doses, 1);
        Ok(lost.warning(self.span, 1))
    }
}
