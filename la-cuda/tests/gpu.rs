//! The conformance suite on a GPU.

use la_cuda::Cuda;

la_conformance::suite!(#[ignore = "needs a GPU"] cuda, context: Cuda::new(0), scalars: [f32, f64], tuned: true);
