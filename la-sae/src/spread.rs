//! Running column statistics.

/// The column means of some rows, and their squared deviation from those, by Welford's method.
pub(crate) struct Spread {
    pub(crate) count: usize,
    pub(crate) means: Vec<f64>,
    deviations: Vec<f64>,
}

impl Spread {
    pub(crate) fn new(width: usize) -> Self {
        Self { count: 0, means: vec![0.0; width], deviations: vec![0.0; width] }
    }

    pub(crate) fn of(rows: &[f32], width: usize) -> Self {
        let mut spread = Self::new(width);
        rows.chunks_exact(width).for_each(|row| spread.add(row));
        spread
    }

    pub(crate) fn add(&mut self, row: &[f32]) {
        self.count += 1;
        let share = 1.0 / self.count as f64;
        for ((mean, deviation), &value) in self.means.iter_mut().zip(&mut self.deviations).zip(row) {
            let before = f64::from(value) - *mean;
            *mean += share * before;
            *deviation += before * (f64::from(value) - *mean);
        }
    }

    /// The mean squared distance of a row from the mean row.
    pub(crate) fn variance(&self) -> f64 {
        self.deviations.iter().sum::<f64>() / self.count as f64
    }

    pub(crate) fn mean_row(&self) -> Vec<f32> {
        self.means.iter().map(|&mean| mean as f32).collect()
    }
}
