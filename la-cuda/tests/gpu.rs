//! The conformance suite on a GPU, and the tests of what only this backend does.

mod outside;

use la_core::Buffer;
use la_cuda::Cuda;

la_conformance::suite!(#[ignore = "needs a GPU"] cuda, context: Cuda::new(0), scalars: [f32, f64], tuned: true);

#[test]
#[ignore = "needs a GPU"]
#[should_panic = "another context's array"]
fn an_array_from_another_context_never_reaches_a_kernel() {
    let [mut ours, mut theirs] = [0, 0].map(|device| Buffer::<f32, _>::zeros(&Cuda::new(device).unwrap(), 4).unwrap());
    std::mem::swap(ours.storage_mut(), theirs.storage_mut());
    ours.as_vector_mut(4, 1).unwrap().fill(1.0).unwrap();
}
