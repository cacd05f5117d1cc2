//! One context under several threads.

use la_core::{Context, Matrix, Result, Vector};
use la_sae::Dictionary;
use la_solve::newton::Newton;

use crate::harness::Outcome;

/// Work whose answers are all `scale` times a known number.
fn work<C: Context>(context: &C, equation: &Newton, dictionary: &Dictionary<C>, scale: f64) -> Result<[f64; 4]> {
    let step = Vector::constant(context, 300, 1, scale)?;
    let mut x = Vector::zeros(context, 300, 1000)?;
    (0..10).try_for_each(|_| x.try_add_assign(&step))?;
    let ones = Matrix::constant(context, 32, 32, 3, 1.0)?;
    let product = ones.try_mul(&Matrix::constant(context, 32, 32, 3, scale)?)?;
    let squares = Vector::constant(context, 1, 100, scale * scale)?;
    let roots = equation.solve(&squares, &squares)?;
    let routing = dictionary.route(&[scale as f32; 200], 1)?;
    Ok([x.sum().max()? + x.get(999, 299)?, product.get(2, 31, 31)?, roots.x().get(99, 0)?, routing.gates[99].into()])
}

pub fn threads_share_a_context<C: Context>(context: &C) -> Outcome {
    let equation = &Newton::new(1, 1, |x, square| [x[0] * x[0] - square[0]])?;
    let dictionary = &Dictionary::new(context, &[1.0, 0.0, 3.0, 4.0], 2)?;
    std::thread::scope(|scope| {
        let start = |scale| (scale, scope.spawn(move || work(context, equation, dictionary, scale)));
        for (scale, thread) in [1.0, 2.0, 3.0, 4.0, 5.0, 6.0, 7.0, 8.0].map(start) {
            let found = thread.join().expect("the thread ended")?;
            let mut pairs = found.iter().zip([3010.0, 32.0, 1.0, 7.0]);
            assert!(pairs.all(|(found, unit)| (found - scale * unit).abs() < 1e-9), "{scale}: {found:?}");
        }
        Ok(())
    })
}

#[doc(hidden)]
#[macro_export]
macro_rules! sharing_cases {
    ($settings:tt) => {
        $crate::cases!($settings, sharing = $crate::sharing, per_scalar: [], once: [threads_share_a_context]);
    };
}
