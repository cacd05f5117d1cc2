//! The conformance suite on the example backend.

use la_core::Result;
use nalgebra_backend::Nalgebra;

la_conformance::suite!(nalgebra, context: Result::<_>::Ok(Nalgebra::default()), scalars: [f32, f64]);

// Above, short launches go to the portable body. Here a launch that is not compiled is an error.
#[cfg(unix)]
la_conformance::suite!(
    compiled, context: Result::<_>::Ok(Nalgebra::default().always_compiling()), scalars: [f32, f64],
    areas: [program_cases]
);

#[cfg(unix)]
la_conformance::suite!(
    #[ignore = "compiles 600 programs"] compiled_at_length,
    context: Result::<_>::Ok(Nalgebra::default().always_compiling()), scalars: [f32, f64],
    areas: [random_program_cases]
);
