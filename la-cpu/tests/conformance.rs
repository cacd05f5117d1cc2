//! The conformance suite on the CPU.

use la_cpu::{Cpu, SimdLevel};

la_conformance::suite!(cpu, context: Cpu::with_threads(2), scalars: [f32, f64], tuned: true);
la_conformance::suite!(
    avx2, context: Cpu::with_simd(2, SimdLevel::Avx2), scalars: [f32, f64], tuned: true,
    areas: [solver_cases, program_cases, random_program_cases]
);
