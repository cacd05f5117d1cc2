//! The blocks that may still be among one row's best `k`, as intervals stream past.

/// A list that stays longer than `8k` plus this is given up for an exact scan.
const SLACK: usize = 4096;

struct Interval {
    low: f32,
    high: f32,
    id: u32,
}

pub(super) struct Shortlist {
    k: usize,
    intervals: Vec<Interval>,
    threshold: f32,
    prune_at: usize,
}

impl Shortlist {
    pub(super) fn new(k: usize) -> Self {
        Self { k, intervals: Vec::with_capacity(3 * k + 64), threshold: f32::MIN, prune_at: 2 * k }
    }

    /// A value that `k` gates are known to reach. An interval wholly below it cannot matter.
    #[inline(always)]
    pub(super) fn threshold(&self) -> f32 {
        self.threshold
    }

    #[inline(always)]
    pub(super) fn push(&mut self, low: f32, high: f32, id: u32) {
        self.intervals.push(Interval { low, high, id });
    }

    /// Raises the threshold if enough has arrived. False if too many intervals overlap it.
    #[inline(always)]
    pub(super) fn settle(&mut self) -> bool {
        self.intervals.len() < self.prune_at || self.prune() <= 8 * self.k + SLACK
    }

    pub(super) fn finish(mut self) -> impl Iterator<Item = u32> {
        self.prune();
        self.intervals.into_iter().map(|interval| interval.id)
    }

    #[inline(never)]
    fn prune(&mut self) -> usize {
        let threshold = self.intervals.select_nth_unstable_by(self.k - 1, |a, b| b.low.total_cmp(&a.low)).1.low;
        self.intervals.retain(|interval| interval.high >= threshold);
        self.threshold = threshold;
        self.prune_at = 2 * self.intervals.len() + 8;
        self.intervals.len()
    }
}
