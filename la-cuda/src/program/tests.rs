use la_core::ScalarKind;
use la_core::program::build::{Int, Program, SmallLu, rough_exp2, rough_log2, rough_recip};
use la_core::program::{Condition, Expr, Formula};

use super::source;
use crate::runtime::Source;

/// A program with every kind of operation, array and statement.
fn everything() -> Program {
    Program::build(|b| {
        b.fuse_multiply_add();
        let (x, y) = (b.input("x").get(b.item()), b.var(b.uniform::<Expr>("start")));
        let count = b.input_i32("a").get(0) + b.input_u32("b").get(0) * b.input_i64("c").get(b.lane());
        b.iterate(
            b.uniform::<Int>("limit"),
            || y.get().le(1e300) & b.uniform::<Condition>("go"),
            |round| {
                let v = y.get();
                let curved = v.sqrt().exp().ln().sin().cos().tan().atan().tanh().exp_m1().ln_1p().floor().powf(x);
                let rough = rough_exp2(rough_log2(rough_recip(v.abs()))).min(f64::INFINITY).max(-v);
                let factors = SmallLu::factor(b, 9, |i, j| if i == j { curved * x - v } else { rough - x * v * v });
                let whole = Int::truncating(factors.solve(b, &[v / x; 9])[0]).min(count / round - 1).to_real();
                b.when(v.ne(x) | round.eq(3), || y.set(v.lt(0.0).select(f64::NAN, whole * whole + x)));
            },
        );
        b.output("y").set(0, y.get());
        b.output_mask("kept").set(0, b.input_mask("wanted").get(count) & y.get().lt(0.0));
        b.output_u32("status").set(0, b.checked_status(0));
    })
    .unwrap()
}

/// The value and the derivative of a formula.
fn formula(text: &str, name: &str) -> Program {
    let function = Formula::parse(text).unwrap().function(&[name]).unwrap();
    let slope = function.jacobian(0..1).unwrap();
    Program::build(|b| {
        let x = b.input("x").first(1);
        b.output("y").set_from(0, &[function.call(&x)[0], slope.call(&x)[0]]);
    })
    .unwrap()
}

/// The variants that the compile-only test covers.
pub(crate) fn variants() -> Vec<Source> {
    let both = |program: Program| {
        [ScalarKind::F32, ScalarKind::F64].map(|kind| source::generate(program.code(), kind).unwrap().source)
    };
    let special = "log2(log10(asin(acos(sinh(cosh(asinh(acosh(atanh(erf(erfc(gamma(lgamma(atan2(x, 2))))))))))))))";
    [both(everything()), both(formula("x^2 - 1e-60", "x")), both(formula(special, "x"))].concat()
}

#[test]
fn no_text_of_a_formula_reaches_the_kernel() {
    let kernel = |text, name| source::generate(formula(text, name).code(), ScalarKind::F64).unwrap().source;
    assert_eq!(kernel("exp( __syncthreads )*002.50", "__syncthreads"), kernel("exp(x)*2.5", "x"));
    assert_ne!(kernel("exp(x)*2.6", "x"), kernel("exp(x)*2.5", "x"));
}
