//! The search for sign changes.

use la_core::{Context, Scalar, Vector};

use super::batch::{Batch, Expected, for_each_setup};
use crate::harness::Outcome;

pub fn roots<T: Scalar, C: Context>(context: &C) -> Outcome {
    for_each_setup(&|setup| {
        // Coarse values make zeros and ties common, and every fraction exact but for one division.
        let coarse = |value: f64| (value * 8.0).round() + 2.0;
        let (g0, g1) =
            (Batch::<T, C>::new(context, setup, 1)?.map(coarse)?, Batch::new(context, setup, 0)?.map(coarse)?);
        let found = g0.view().roots(g1.view())?.to_vec()?;
        assert_eq!(found.len(), setup.lanes());
        for (lane, root) in found.into_iter().enumerate() {
            let pairs = || (0..setup.len).map(|index| (index, g0.at(lane, index), g1.at(lane, index)));
            let fractions =
                pairs().filter(|(_, g0, g1)| g0 * g1 < 0.0).map(|(index, g0, g1)| (index, (g1 / (g1 - g0)).abs()));
            let best = fractions.reduce(|best, next| if next.1 > best.1 { next } else { best });
            assert_eq!(root.ends_on_zero, pairs().any(|(.., g1)| g1 == 0.0), "lane {lane}");
            assert_eq!(root.index, best.map(|best| best.0), "lane {lane}");
            Expected::rounded(best.map_or(0.0, |best| best.1)).check(root.fraction)?;
        }
        Ok(())
    })
}

pub fn roots_of_special_values<T: Scalar, C: Context>(context: &C) -> Outcome {
    let (tiny, huge, nan) = (T::min_positive_value().widen(), T::max_value().widen(), f64::NAN);
    let cases = [
        ((tiny, -3.0 * tiny), (false, true, 0.75)),
        ((tiny, tiny), (false, false, 0.0)),
        ((-huge, huge), (false, true, 0.5)),
        ((huge, -tiny), (false, true, 0.0)),
        ((0.0, 1.0), (false, false, 0.0)),
        ((1.0, -0.0), (true, false, 0.0)),
        ((nan, 1.0), (false, true, nan)),
        ((1.0, nan), (false, true, nan)),
    ];
    for len in [1, 40, 40_000] {
        // Each lane has its case at its own position, among values that keep their sign.
        let position = |lane: usize| (len - 1) * lane / (cases.len() - 1);
        let values = |side: fn((f64, f64)) -> f64| {
            Vector::from_fn(context, len, cases.len(), |lane, at| {
                T::of(if at == position(lane) { side(cases[lane].0) } else { 1.0 })
            })
        };
        let (g0, g1) = (values(|pair| pair.0)?, values(|pair| pair.1)?);
        let mut roots = g1.roots(&g1)?;
        roots.update(&g0, &g1)?;
        for (lane, (root, (_, (zero, indexed, fraction)))) in roots.to_vec()?.into_iter().zip(cases).enumerate() {
            assert_eq!((root.ends_on_zero, root.index), (zero, indexed.then(|| position(lane))), "lane {lane}");
            Expected::exactly(fraction).check(roots.fractions().get(lane, 0)?)?;
        }
    }
    Ok(())
}
