//! What a lane of a latent fit keeps between launches.

/// Positions in a lane's state, which starts as zeros.
#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub parameters: usize,
    /// A value of [`held`](crate::fit::criteria::held) for each parameter.
    pub held: usize,
    /// What the ridge of each parameter is relative to.
    pub scale: usize,
    pub status: usize,
    pub iterations: usize,
    pub cost: usize,
    pub magnitude: usize,
    /// What the covariance is scaled by, if the loss is robust.
    pub robust_scatter: usize,
    /// The ridge of the next solve, relative to the diagonal: `damping`, or 0.
    pub ridge: usize,
    pub damping: usize,
    /// What the next failure multiplies `damping` by.
    pub growth: usize,

    /// What the last step removed from the residuals, if its fall in cost could not be measured.
    pub last_remaining: usize,
    /// 1 if the rows are still to take the last step.
    pub accepted: usize,
    pub len: usize,
}

impl Layout {
    pub fn new(p: usize) -> Self {
        let mut end = 0;
        let mut take = |len: usize| {
            end += len;
            end - len
        };
        Self {
            parameters: take(p),
            held: take(p),
            scale: take(p),
            status: take(1),
            iterations: take(1),
            cost: take(1),
            magnitude: take(1),
            robust_scatter: take(1),
            ridge: take(1),
            damping: take(1),
            growth: take(1),

            last_remaining: take(1),
            accepted: take(1),
            len: take(0),
        }
    }
}
