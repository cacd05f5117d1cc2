//! The conformance suite on the CPU.

use la_cpu::Cpu;

la_conformance::suite!(cpu, context: Cpu::with_threads(2), scalars: [f32, f64], tuned: true);
