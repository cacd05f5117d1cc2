//! The ode cases.

use crate::harness::Group;

pub(crate) const GROUPS: &[Group] = &[];
