//! The steps compiled to SIMD instructions, with the state in registers.

use pulp::{Arch, Simd, WithSimd};

use super::step::{Lanes, STEPS, State};

type Run = fn(&[f64], &mut [f64]);

/// With several vectors in flight, one's latency hides behind another's work.
pub(super) const VARIANTS: [Run; 3] = [run::<1>, run::<2>, run::<4>];

#[derive(Clone, Copy)]
struct Vectors<S: Simd, const N: usize>(S, [S::f64s; N]);

macro_rules! operations {
    ($($name:ident($($argument:ident),*) = |$simd:ident, $own:ident| $value:expr;)*) => {$(
        #[inline(always)]
        fn $name(mut self, $($argument: Self),*) -> Self {
            for k in 0..N {
                let ($simd, $own, $($argument),*) = (self.0, self.1[k], $($argument.1[k]),*);
                self.1[k] = $value;
            }
            self
        }
    )*};
}

impl<S: Simd, const N: usize> Lanes for Vectors<S, N> {
    #[inline(always)]
    fn constant(self, value: f64) -> Self {
        Self(self.0, [self.0.splat_f64s(value); N])
    }

    operations! {
        plus(b) = |simd, a| simd.add_f64s(a, b);
        minus(b) = |simd, a| simd.sub_f64s(a, b);
        times(b) = |simd, a| simd.mul_f64s(a, b);
        over(b) = |simd, a| simd.div_f64s(a, b);
        times_plus(b, c) = |simd, a| simd.mul_add_e_f64s(a, b, c);
        times_minus(b, c) = |simd, a| simd.mul_add_e_f64s(a, b, simd.neg_f64s(c));
        size() = |simd, a| simd.abs_f64s(a);
        root() = |simd, a| simd.sqrt_f64s(a);
        if_at_most(b, c, d) = |simd, a| simd.select_f64s(simd.less_than_or_equal_f64s(a, b), c, d);
    }
}

fn run<const N: usize>(rho: &[f64], sums: &mut [f64]) {
    struct Sweep<'a, const N: usize>(&'a [f64], &'a mut [f64]);
    impl<const N: usize> WithSimd for Sweep<'_, N> {
        type Output = ();

        #[inline(always)]
        fn with_simd<S: Simd>(self, simd: S) {
            let (inputs, outputs) = (S::as_simd_f64s(self.0).0, S::as_mut_simd_f64s(self.1).0);
            for (&rho, sum) in inputs.as_chunks::<N>().0.iter().zip(outputs.as_chunks_mut().0) {
                let rho = Vectors(simd, rho);
                let mut state = State::start(rho);
                for _ in 0..STEPS {
                    state = state.step(rho);
                }
                *sum = state.summary().1;
            }
        }
    }
    Arch::new().dispatch(Sweep::<N>(rho, sums));
}
