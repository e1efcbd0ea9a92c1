//! How much of a resource was in use at each time of a run, and the marks that show it.

use crate::model::{JobNode, Run, Seconds, Series};

const SLOTS: u32 = 20;
pub const LEGEND: &str = "_ idle  . <15%  - <40%  + <70%  # more";
pub const IDLE: f64 = 0.005;

/// `share` gives the share in use between two times of the run. A blank is a time that was not measured.
pub fn over_time(job: &Run, share: impl Fn(Seconds, Seconds) -> Option<f64>) -> String {
    let slot = job.run_length() / f64::from(SLOTS);
    let mark = |index: u32| match share(slot * f64::from(index), slot * f64::from(index + 1)) {
        None => ' ',
        Some(..IDLE) => '_',
        Some(..0.15) => '.',
        Some(..0.4) => '-',
        Some(..0.7) => '+',
        Some(_) => '#',
    };
    (0..SLOTS).map(mark).collect::<String>().trim_end().into()
}

/// The sum of the series' means over the sum of their capacities, among those that were measured then.
pub fn mean_share(parts: &[(Seconds, &Series, f64)], from: Seconds, to: Seconds) -> Option<f64> {
    let measured = parts.iter().filter_map(|&(start, series, capacity)| {
        Some((series.mean_between(from - start, to - start)?, capacity))
    });
    measured.reduce(|a, b| (a.0 + b.0, a.1 + b.1)).map(|(used, capacity)| used / capacity)
}

pub fn cpu_over_time<'a>(job: &Run, nodes: impl Iterator<Item = &'a JobNode>) -> String {
    over_time(job, cpu_share(job, nodes))
}

/// The share of the nodes' cores that was busy between two times.
pub fn cpu_share<'a>(
    job: &Run,
    nodes: impl Iterator<Item = &'a JobNode>,
) -> impl Fn(Seconds, Seconds) -> Option<f64> {
    let part = |node: &'a JobNode| {
        Some((job.start_of(node), &node.usage()?.cpu.value()?.series, f64::from(node.cpus?)))
    };
    let parts: Vec<_> = nodes.filter_map(part).collect();
    move |from, to| mean_share(&parts, from, to)
}

pub fn memory_over_time<'a>(job: &Run, nodes: impl Iterator<Item = &'a JobNode>) -> String {
    let share = memory_share(job, nodes);
    // Holding a little memory is not idleness.
    over_time(job, |from, to| share(from, to).map(|share| if share > 0.0 { share.max(IDLE) } else { share }))
}

/// How full the fullest of the nodes was between two times.
pub fn memory_share<'a>(
    job: &Run,
    nodes: impl Iterator<Item = &'a JobNode>,
) -> impl Fn(Seconds, Seconds) -> Option<f64> {
    let part = |node: &'a JobNode| {
        Some((job.start_of(node), &node.usage()?.memory.value()?.series, job.memory_on(node)?.as_f64()))
    };
    let parts: Vec<_> = nodes.filter_map(part).collect();
    move |from: Seconds, to: Seconds| {
        let shares = parts.iter().filter_map(|&(start, series, limit)| {
            Some(series.peak_between(from - start, to - start)? / limit)
        });
        shares.reduce(f64::max)
    }
}
