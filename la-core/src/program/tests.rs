use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::{Expr, Formula, Function};
use crate::Error;

fn value(text: &str, x: f64) -> f64 {
    Formula::parse(text).unwrap().function(&["x"]).unwrap().evaluate(&[x]).unwrap()[0]
}

fn fault(text: &str) -> (usize, String) {
    match Formula::parse(text).and_then(|formula| formula.function(&["x"])) {
        Err(Error::Formula { column, message }) => (column, message),
        other => panic!("{text}: {other:?}"),
    }
}

#[test]
fn formulas_follow_the_usual_precedence() {
    for (text, expected) in [
        ("-x^2", -9.0),
        ("2^x^2", 512.0),
        ("2**-x", 0.125),
        ("1 - x - 2", -4.0),
        ("12/x/2", 2.0),
        ("2*x**2 + -+-1", 19.0),
        ("max(x, 4) - min(.5e1, abs(-x))", 1.0),
        ("cos(pi) * 1E+1", -10.0),
    ] {
        assert_eq!(value(text, 3.0), expected, "{text}");
    }
    let (left, right) = Formula::parse_equation("log(y) = β*x + x").unwrap();
    assert!(left.names().eq(["y"]) && right.names().eq(["β", "x"]));
    assert_eq!([left.text(), right.text()], ["log(y)", "β*x + x"]);
}

#[test]
fn tests_are_numbers_and_choose() {
    for (text, expected) in [
        ("(x < 3) + 2*(x <= 3) + 4*(x > 3) + 8*(x >= 3) + 16*(x == 3) + 32*(x != 3)", 26.0),
        ("x + 1 > 2*x - 3", 1.0),
        ("1 < x < 2", 0.0),
        ("4 > x > 2", 1.0),
        ("(4 > x) > 2", 0.0),
        ("x > 2 or x > 5 and x > 6", 1.0),
        ("not x > 5 and not(x == 3)", 0.0),
        ("not not x", 1.0),
        ("if(x > 2, 10, 20) + ifelse(x - 3, 1, 2) + where(x < 0, sqrt(-x), 100)", 112.0),
    ] {
        assert_eq!(value(text, 3.0), expected, "{text}");
    }
    for text in ["x > 0", "x != 0", "not x", "if(x <= 0, 1, 2)", "x > 0 and 1", "sign(x)"] {
        assert!(value(text, f64::NAN).is_nan(), "{text}");
    }
    assert_eq!(value("x > 0 and log(x) > 1", -1.0), 0.0);
}

#[test]
fn a_test_becomes_a_function_that_rises_through_zero() {
    let root = |text, x: f64| {
        let formula = Formula::parse(text).unwrap();
        (formula.root_function(&["x"]).unwrap().evaluate(&[x]).unwrap()[0], formula.is_condition())
    };
    assert_eq!([root("x - 1", 3.0), root("x == 1", 3.0)], [(2.0, false); 2]);
    assert_eq!([root("x > 1", 3.0), root("1 < x < 6", 4.0), root("not (x < 1 or x > 9)", 3.0)], [(2.0, true); 3]);
    assert!(root("x >= 1", 1.0).0 > 0.0 && root("x > 1", 1.0).0 < 0.0 && root("x > 1", f64::NAN).0.is_nan());
}

#[test]
fn a_name_of_the_user_wins() {
    let names = ["e", "gamma", "if", "not", "and", "order", "OD.600", "dose (mg/L)", "pi"];
    let (left, right) = Formula::parse_equation(
        "`a=b` ~ e + gamma*gamma(3) + if + (not - and) + order + OD.600 + `dose (mg/L)` + `pi`",
    )
    .unwrap();
    assert!(left.names().eq(["a=b"]) && right.names().eq(names));
    let values = [1.0, 2.0, 8.0, 32.0, 16.0, 64.0, 128.0, 256.0, 512.0];
    assert_eq!(right.function(&names).unwrap().evaluate(&values).unwrap(), [989.0]);
    assert_eq!([value("e", 0.0), value("e^x", 2.0)], [std::f64::consts::E, 2_f64.exp()]);
}

#[test]
fn formula_errors_point_at_the_column() {
    for (text, column, cause) in [
        ("", 1, "found the end"),
        ("x +* 2", 4, "found `*`"),
        ("(x + 1", 7, "expected `)`"),
        ("2x", 2, "an operator"),
        ("é + é + y", 1, "unknown name `é`"),
        ("x + sech(x)", 5, "unknown function `sech`"),
        ("if(x > 1, 2)", 12, "expected `,`"),
        ("x > 1 & x < 2", 7, "`and` or `or`"),
        ("x + `dose (mg)", 5, "never closed"),
        ("x + ``", 5, "no name"),
        ("min(x)", 6, "expected `,`"),
        ("1.2.3", 1, "not a number"),
        ("x * 1e999", 5, "too large"),
        ("x; }", 2, "found `;`"),
    ] {
        let (found, message) = fault(text);
        assert!(found == column && message.contains(cause), "{text}: column {found}: {message}");
    }
}

#[test]
fn deep_formulas_are_refused_and_long_ones_are_not() {
    for piece in ["(", "-", "x^", "exp("] {
        assert!(fault(&(piece.repeat(100_000) + "x")).1.contains("nested more than 200 deep"));
    }
    assert!(fault(&" ".repeat(2_000_000)).1.contains("longer than"));
    assert_eq!(value(&format!("{}x{}", "(".repeat(200), ")".repeat(200)), 3.0), 3.0);
    assert_eq!(value(&("x+".repeat(49_999) + "x"), 1.0), 50_000.0);
}

#[test]
fn simplification_keeps_ieee_results() {
    assert!(value("x*0", f64::INFINITY).is_nan() && value("x - x", f64::INFINITY).is_nan());
    assert!(value("x + 0", -0.0).is_sign_positive() && value("0 - x", 0.0).is_sign_positive());
    assert_eq!(value("x/10", 3.0), 0.3);
    for text in ["min(x, 1)", "min(1, x)", "max(x, 1)", "max(1, x)"] {
        assert!(value(text, f64::NAN).is_nan(), "{text}");
    }
    let shared = Function::trace(2, |x| [(x[0] * x[1]).sin() * 1.0 + (x[1] * x[0]).sin() / 1.0]).unwrap();
    assert_eq!(shared.operations(), 3);
}

#[test]
fn derivatives_at_awkward_points() {
    let jacobian = |f: fn(&[Expr]) -> [Expr; 1], x: [f64; 2]| {
        Function::trace(2, f).unwrap().jacobian(0..2).unwrap().evaluate(&x).unwrap()
    };
    assert_eq!(jacobian(|x| [x[0].powf(x[1])], [0.0, 2.5]), [0.0, 0.0]);
    assert_eq!(jacobian(|x| [x[0].gt(0.0).select(x[0].sqrt(), x[1])], [-1.0, 5.0]), [0.0, 1.0]);
    assert_eq!(jacobian(|x| [x[0].abs() + x[1].floor()], [0.0, 0.5]), [0.0, 0.0]);
}

#[test]
fn a_finite_value_has_no_derivative_of_zero_times_infinity() {
    // Each is taken at x = 0, a = 2 and b = 0.5, and differentiated by `a` and `b`.
    for (text, expected) in [
        ("a*exp(-(x/a)^b)", [1.0, 0.0]),
        ("a/(1 + (x/a)^b)", [1.0, 0.0]),
        ("b + a/(1 + (a/x)^b)", [0.0, 1.0]),
        ("b + a/(1 + (x/a)^-b)", [0.0, 1.0]),
        ("a*x^b/(a^b + x^b)", [0.0, 0.0]),
        ("a/(1 + exp(b*(log(x) - log(a))))", [1.0, 0.0]),
        ("b + a/(1 + 10^((a - log10(x))*b))", [0.0, 1.0]),
        ("b + a/(1 + exp(2000*a*b - x))", [0.0, 1.0]),
        ("a*erf(b*log(x/a)) + tanh(a/x) + b*atan(a/x)/pi", [-1.0, 0.5]),
        ("b + exp(-a/x) + erfc(a/sqrt(b*x)) + 1/cosh(a/x)", [0.0, 1.0]),
        ("b + a*sqrt(max(x - a, 0))", [0.0, 1.0]),
        ("b + max(0, x - a + 2)^b", [0.0, 1.0]),
        ("b + sqrt((a - 2)^2 + (b - 0.5)^2)", [0.0, 1.0]),
        ("b + (a - 2)*sqrt(a - 2)", [0.0, 1.0]),
        ("b + asin(1 - a*x) + acosh(1 + b*x) + atan2(a*x, b*x)", [0.0, 1.0]),
    ] {
        let function = Formula::parse(text).unwrap().function(&["x", "a", "b"]).unwrap();
        assert_eq!(function.jacobian(1..3).unwrap().evaluate(&[0.0, 2.0, 0.5]).unwrap(), expected, "{text}");
    }
    let slope = |text, x: f64| {
        Formula::parse(text).unwrap().function(&["x"]).unwrap().jacobian(0..1).unwrap().evaluate(&[x]).unwrap()[0]
    };
    // The exponential is finite here, but its own derivative is not.
    assert!(slope("1/(1 + exp(100*x))", 7.09).abs() < 1e-300);
    assert!((slope("log(1/(1 + exp(100*x)))", 6.0) + 100.0).abs() < 1e-10);
    assert!(slope("sqrt(x)", 0.0) == f64::INFINITY && slope("sqrt(x)", -1.0).is_nan());
}

#[test]
fn misplaced_values_are_errors() {
    let mut escaped = Expr::from(0.0);
    Function::trace(1, |x| [std::mem::replace(&mut escaped, x[0])]).unwrap();
    assert!(Function::trace(1, |x| [x[0] + (escaped * 2.0).exp()]).is_err());
    let one_input = Function::trace(1, |x| [x[0]]).unwrap();
    assert!(Function::trace(2, |x| one_input.call(x)).is_err() && one_input.evaluate(&[1.0, 2.0]).is_err());
}

/// Smooth formulas in `a`, `b` and `c`, with every function kept inside its domain.
fn smooth_formula() -> impl Strategy<Value = String> {
    let leaf = prop_oneof![4 => "[abc]", 1 => (0.5..2.0).prop_map(|x: f64| x.to_string())];
    leaf.prop_recursive(4, 24, 2, |inner| {
        let forms = vec![
            "X + Y",
            "X - Y",
            "X * Y",
            "X / (2 + sin(Y))",
            "-X",
            "X^3",
            "(1 + X^2)^tanh(Y)",
            "exp(cos(X))",
            "log(1 + X^2)",
            "sqrt(1 + X^2)",
            "tan(tanh(X))",
            "atan(X)",
            "log2(2 + sin(X)) * log10(2 + cos(Y))",
            "asin(sin(X)/2) * acos(sin(Y)/2)",
            "sinh(sin(X)) * cosh(cos(Y))",
            "asinh(X) + acosh(3 + sin(Y))",
            "atanh(sin(X)/2)",
            "atan2(X, 2 + sin(Y))",
            "erf(X) * erfc(Y)",
            "gamma(2 + sin(X))",
            "lgamma(-1.5 + sin(X)/4)",
            "if(sin(X) < 2, X, Y) + sign(2 + sin(Y)) * ceil(0.5 + sin(X)/4)",
            "abs(-2 + sin(X))",
            "min(sin(X), 2 + cos(Y))",
            "max(sin(X), 3 + cos(Y))",
        ];
        (prop::sample::select(forms), inner.clone(), inner)
            .prop_map(|(form, x, y)| form.replace('X', &format!("({x})")).replace('Y', &format!("({y})")))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn derivatives_match_finite_differences(text in smooth_formula(), point in [-1.0..1.0, -1.0..1.0, -1.0..1.0_f64]) {
        let parsed = Formula::parse(&text)?.function(&["a", "b", "c"])?;
        let function = Function::trace(3, |x| {
            let value = parsed.call(x)[0];
            [value, value.tanh().exp_m1().mul_add(x[0], (x[1] * x[1]).ln_1p())]
        })?;
        let exact = function.jacobian(0..3)?.evaluate(&point)?;
        for (k, &exact) in exact.iter().enumerate() {
            let at = |shift: f64| {
                let mut moved = point;
                moved[k / 2] += shift;
                function.evaluate(&moved).unwrap()[k % 2]
            };
            let h = 1e-5;
            let estimate = (8.0 * (at(h) - at(-h)) - (at(2.0 * h) - at(-2.0 * h))) / (12.0 * h);
            prop_assert!((exact - estimate).abs() <= 1e-7 * (1.0 + exact.abs() + at(0.0).abs()), "{exact} {estimate}");
        }
    }

    #[test]
    fn no_text_makes_the_parser_panic(text in "([-+*/^(),.=eE0-9x é\t]|\\*\\*|min|exp|pi|if|not|or|[<>`~!]){0,24}") {
        match Formula::parse(&text).and_then(|formula| formula.function(&["x"])) {
            Ok(function) => prop_assert_eq!(function.outputs(), 1),
            Err(Error::Formula { column, .. }) => prop_assert!((1..=text.chars().count() + 1).contains(&column)),
            Err(other) => prop_assert!(false, "{other}"),
        }
    }
}
