//! How a figure varies over runs, nodes or GPUs.

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Spread {
    pub least: f64,
    pub median: f64,
    pub mean: f64,
    pub most: f64,
}

impl Spread {
    pub fn of(values: impl IntoIterator<Item = f64>) -> Option<Self> {
        let mut values: Vec<f64> = values.into_iter().collect();
        values.sort_by(f64::total_cmp);
        let middle = |index: usize| values.get(index / 2).copied();
        let median = f64::midpoint(middle(values.len().checked_sub(1)?)?, middle(values.len())?);
        Some(Self {
            least: *values.first()?,
            median,
            mean: values.iter().sum::<f64>() / values.len() as f64,
            most: *values.last()?,
        })
    }
}
