//! `ci/bench cost [ROW...]`: what the product costs a node, each figure beside its peer in the same run.

#[path = "../harness/mod.rs"]
mod harness;
mod jobs;
mod meter;
mod programs;
mod sampler;

use std::fmt;

use harness::Cluster;

const SITE: &str = "for minor in 4 5 6 7; do mknod -m 666 /dev/nvidia$minor c 195 $minor; echo Name=gpu Type=a100 File=/dev/nvidia$minor >>gres.conf; done
    sed -i s/a100:4/a100:8/ slurm.conf; echo 'gpu-sim gpus=8' >/cluster/node-site";

/// Two clusters that differ only in the plugstack line.
struct Pair {
    with: Cluster,
    without: Cluster,
}

impl Pair {
    /// Measures on each in turn, so that both meet the same noise, and prints the row.
    fn compare(&self, what: &str, unit: &str, rounds: usize, measure: impl Fn(&Cluster) -> Vec<f64>) {
        let mut values = [Vec::new(), Vec::new()];
        for turn in (0..rounds * 2).map(|turn| turn.div_ceil(2) % 2) {
            values[turn].extend(measure([&self.with, &self.without][turn]));
        }
        let [with, without] = values.map(Sample::of);
        let (added, ratio) = (with.median - without.median, with.median / without.median);
        println!("{what}, {unit}: {with}; no plugin {without}: {added:+.2}, {ratio:.3} x");
    }
}

struct Sample {
    median: f64,
    quartiles: [f64; 2],
    count: usize,
}

impl Sample {
    fn of(mut values: Vec<f64>) -> Self {
        values.sort_by(f64::total_cmp);
        let at = |quarters: usize| values[values.len() * quarters / 4];
        Self { median: at(2), quartiles: [at(1), at(3)], count: values.len() }
    }
}

impl fmt::Display for Sample {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(
            out,
            "{:.2} (quartiles {:.2} to {:.2}, of {})",
            self.median, self.quartiles[0], self.quartiles[1], self.count
        )
    }
}

fn numbers(text: &str) -> Vec<f64> {
    text.split_whitespace().map(|number| number.parse().expect(text)).collect()
}

type Row = (&'static str, fn(&Pair));

fn main() {
    let rows: [Row; 7] = [
        ("sampler", sampler::run),
        ("programs", programs::hundred),
        ("crowd", programs::crowd),
        ("launch", jobs::launch),
        ("epilogue", jobs::epilogue),
        ("array", jobs::array),
        ("compute", jobs::compute),
    ];
    let chosen: Vec<String> = std::env::args().skip(1).collect();
    assert!(
        chosen.iter().all(|name| rows.iter().any(|row| row.0 == name)),
        "the rows are {:?}",
        rows.map(|row| row.0)
    );
    let site = format!("{SITE}\n{}", jobs::TIMED_EPILOG);
    let pair = Pair {
        with: Cluster::with_site(&site),
        without: Cluster::with_site(&format!("{site}\n: >plugstack.conf")),
    };
    for (_, run) in rows.iter().filter(|row| chosen.is_empty() || chosen.iter().any(|name| name == row.0)) {
        pair.with.settings("min_runtime = '60s'");
        run(&pair);
    }
}
