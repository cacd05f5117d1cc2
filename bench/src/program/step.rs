//! An adaptive Dormand-Prince step on the Lorenz system, written once for any kind of value.

pub(super) const STEPS: usize = 100;

const STAGES: [&[f64]; 6] = [
    &[1.0 / 5.0],
    &[3.0 / 40.0, 9.0 / 40.0],
    &[44.0 / 45.0, -56.0 / 15.0, 32.0 / 9.0],
    &[19372.0 / 6561.0, -25360.0 / 2187.0, 64448.0 / 6561.0, -212.0 / 729.0],
    &[9017.0 / 3168.0, -355.0 / 33.0, 46732.0 / 5247.0, 49.0 / 176.0, -5103.0 / 18656.0],
    &[35.0 / 384.0, 0.0, 500.0 / 1113.0, 125.0 / 192.0, -2187.0 / 6784.0, 11.0 / 84.0],
];
const ERROR: [f64; 7] =
    [71.0 / 57600.0, 0.0, -71.0 / 16695.0, 71.0 / 1920.0, -17253.0 / 339200.0, 22.0 / 525.0, -1.0 / 40.0];

/// One real for each of some lanes.
pub(super) trait Lanes: Copy {
    fn constant(self, value: f64) -> Self;
    fn plus(self, other: Self) -> Self;
    fn minus(self, other: Self) -> Self;
    fn times(self, other: Self) -> Self;
    fn over(self, other: Self) -> Self;
    fn times_plus(self, factor: Self, term: Self) -> Self;
    fn times_minus(self, factor: Self, term: Self) -> Self;
    fn size(self) -> Self;
    fn root(self) -> Self;
    fn if_at_most(self, bound: Self, then: Self, otherwise: Self) -> Self;
}

/// The three states, their slopes, the time and the step.
pub(super) struct State<V>(pub [V; 8]);

#[inline(always)]
fn lorenz<V: Lanes>([x, y, z]: [V; 3], rho: V) -> [V; 3] {
    [
        y.minus(x).times(x.constant(10.0)),
        x.times_minus(rho.minus(z), y),
        x.times_minus(y, z.times(x.constant(8.0 / 3.0))),
    ]
}

#[inline(always)]
fn weighted<V: Lanes>(weights: &[f64], slopes: &[[V; 3]; 7], i: usize) -> V {
    let mut sum = slopes[0][i].times(slopes[0][i].constant(weights[0]));
    for j in 1..weights.len() {
        sum = slopes[j][i].times_plus(sum.constant(weights[j]), sum);
    }
    sum
}

impl<V: Lanes> State<V> {
    #[inline(always)]
    pub fn start(rho: V) -> Self {
        let (zero, one) = (rho.constant(0.0), rho.constant(1.0));
        let [a, b, c] = lorenz([one, zero, zero], rho);
        Self([one, zero, zero, a, b, c, zero, rho.constant(1e-3)])
    }

    #[inline(always)]
    pub fn step(self, rho: V) -> Self {
        let Self(old @ [x, y, z, a, b, c, t, h]) = self;
        let (mut slopes, mut point) = ([[a, b, c]; 7], [x, y, z]);
        macro_rules! stages {
            ($($stage:literal)*) => {$(
                for i in 0..3 {
                    point[i] = h.times_plus(weighted(STAGES[$stage], &slopes, i), old[i]);
                }
                slopes[$stage + 1] = lorenz(point, rho);
            )*};
        }
        stages!(0 1 2 3 4 5);
        let (one, tolerance, mut error) = (h.constant(1.0), h.constant(3e-8), h.constant(1e-4));
        for (i, value) in point.into_iter().enumerate() {
            let ratio = weighted(&ERROR, &slopes, i).times(h).over(value.size().times_plus(tolerance, tolerance));
            error = ratio.times_plus(ratio, error);
        }
        let mut new = [point[0], point[1], point[2], slopes[6][0], slopes[6][1], slopes[6][2], t.plus(h), h];
        for k in 0..7 {
            new[k] = error.if_at_most(one, new[k], old[k]);
        }
        new[7] = h.times(h.constant(0.9)).over(error.root().root().root());
        Self(new)
    }

    #[inline(always)]
    pub fn summary(self) -> V {
        self.0[0].plus(self.0[1]).plus(self.0[2]).plus(self.0[6])
    }
}
