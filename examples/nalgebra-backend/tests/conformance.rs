//! The conformance suite on the example backend.

use nalgebra_backend::Nalgebra;

la_conformance::suite!(nalgebra, context: la_core::Result::<_>::Ok(Nalgebra::default()), scalars: [f32, f64]);
