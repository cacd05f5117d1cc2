//! The formula parser on random and on damaged text. `PROPTEST_CASES` makes the run longer.

use la_core::Error;
use la_core::program::Formula;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;

const X: f64 = 0.75;

/// A formula with only the brackets that it needs, and its value at [`X`].
#[derive(Clone, Debug)]
struct Known {
    text: String,
    /// 0 for a sum, 1 for a product, 2 for a sign, 3 for what may be the base of a power.
    binding: u8,
    value: f64,
}

impl Known {
    fn operand(&self, binding: u8) -> String {
        if self.binding < binding { format!("({})", self.text) } else { self.text.clone() }
    }
}

fn known() -> impl Strategy<Value = Known> {
    let leaves = [("x", X), ("pi", std::f64::consts::PI), ("3", 3.0), (".5", 0.5), ("2.", 2.0), ("125E-2", 1.25)];
    let leaf = select(leaves.to_vec()).prop_map(|(text, value)| Known { text: text.into(), binding: 3, value });
    leaf.prop_recursive(5, 32, 2, |inner| {
        (0..8, inner.clone(), inner, "[ \t\n]{0,1}").prop_map(|(form, a, b, gap)| {
            let joined = |left, symbol, right| format!("{}{gap}{symbol}{gap}{}", a.operand(left), b.operand(right));
            let (text, binding, value) = match form {
                0 => (joined(0, "+", 1), 0, a.value + b.value),
                1 => (joined(0, "-", 1), 0, a.value - b.value),
                2 => (joined(1, "*", 2), 1, a.value * b.value),
                3 => (joined(1, "/", 2), 1, a.value / b.value),
                4 => (format!("-{gap}{}", a.operand(2)), 2, -a.value),
                5 => (format!("{}{gap}^2", a.operand(3)), 2, a.value * a.value),
                6 => (format!("{}**-{gap}1", a.operand(3)), 2, 1.0 / a.value),
                _ => (format!("abs{gap}({})", a.text), 3, a.value.abs()),
            };
            Known { text, binding, value }
        })
    })
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_formula_has_the_value_of_the_tree_that_it_was_printed_from(known in known()) {
        let found = Formula::parse(&known.text)?.function(&["x"])?.evaluate(&[X])?[0];
        prop_assert!(found == known.value || (found.is_nan() && known.value.is_nan()), "{found}");
    }

    #[test]
    fn a_damaged_equation_is_differentiable_or_refused_at_one_of_its_columns(
        (left, right) in (known(), known()),
        edits in prop::collection::vec(
            (any::<Index>(), 0..3_usize, "(?s).{0,2}|[-+*/^(),.=eE0-9_²٣]|min\\(|log\\(|\\^x|1e999|[-(]{199,202}"),
            1..3,
        ),
    ) {
        let mut text: Vec<char> = format!("{} = {}", left.text, right.text).chars().collect();
        for (at, removed, piece) in edits {
            let at = at.index(text.len() + 1);
            text.splice(at..text.len().min(at + removed), piece.chars());
        }
        let slope = Formula::parse_equation(&String::from_iter(&text))
            .and_then(|(_, right)| right.function(&["x"])?.jacobian(0..1)?.evaluate(&[X]));
        match slope {
            Ok(slope) => prop_assert_eq!(slope.len(), 1),
            Err(Error::Formula { column, .. }) => prop_assert!((1..=text.len() + 1).contains(&column)),
            Err(other) => prop_assert!(false, "{other}"),
        }
    }
}
