//! One workload's way round the loop: a run, its advice taken in both ways, and a run of each result.

use crate::harness::{Cluster, Job, Summary};
use crate::workload::Workload;

const SLOWEST: f64 = 1.1;
/// A shared machine's speed drifts by far more than 10% within a minute, so only runs that are next to each other
/// in time can be compared. A script that seems too slow gets up to this many more turns beside the original.
const RETIMINGS: usize = 5;
const CUTTING_RULES: [&str; 6] =
    ["excess-memory", "excess-cpus", "serial-code", "excess-time", "unused-gpu", "io-bound"];
const LAST_LINE: &str = "echo \"ended with status $?\"";

/// The three forms of a workload's script.
#[derive(Clone, Copy, Debug)]
pub enum Form {
    Original,
    Pasted,
    Fixed,
}

pub struct Outcome {
    pub job: u32,
    pub summary: Summary,
    state: String,
    pub seconds: f64,
    pub peak: f64,
}

impl Outcome {
    pub fn of(job: &Job<'_>) -> Self {
        let seconds = job.usage()[0]["watched"].as_f64().unwrap();
        Self {
            job: job.id,
            summary: job.summary_with_advice(),
            state: job.outcome(),
            seconds,
            peak: job.peak_mib(),
        }
    }

    fn is_whole(&self) -> bool {
        self.state == "COMPLETED 0:0" && !self.summary.findings().contains(&"out-of-memory")
    }

    /// Returns the names of the options in the next request.
    pub fn changes(&self) -> Vec<&str> {
        self.summary.next_request().into_iter().filter_map(|option| option.split('=').next()).collect()
    }
}

pub struct Trial<'a> {
    cluster: &'a Cluster,
    pub workload: &'a Workload,
}

pub fn is_near(peak: f64, truth: f64) -> bool {
    (peak - truth).abs() <= (truth * 0.1).max(10.0)
}

impl<'a> Trial<'a> {
    pub fn prepare(cluster: &'a Cluster, workload: &'a Workload) -> Self {
        let trial = Self { cluster, workload };
        cluster.alice(&format!("true\n{}\nsync", workload.preparation));
        let options: Vec<&str> = workload.options.split(' ').collect();
        trial.write(Form::Original, &options);
        trial.write(Form::Fixed, &options);
        trial
    }

    fn file(&self, form: Form) -> String {
        format!("{}.{form:?}.sh", self.workload.name)
    }

    fn write(&self, form: Form, options: &[&str]) {
        let header = options.iter().map(|option| format!("#SBATCH {option}\n")).collect::<Vec<_>>().concat();
        let script = format!("#!/bin/bash\n{header}{}\n{LAST_LINE}", self.workload.script);
        self.cluster.alice(&format!("cat >{} <<'END-OF-JOB'\n{script}\nEND-OF-JOB", self.file(form)));
    }

    /// The first run is of the file that `fix` will change, so that `fix` has to find it.
    pub fn submit_first(&self) -> Job<'a> {
        self.submit_with_cache(Form::Fixed, self.workload.data.is_some_and(|data| data.is_warm_at_first))
    }

    pub fn submit(&self, form: Form) -> Job<'a> {
        self.submit_with_cache(form, false)
    }

    fn submit_with_cache(&self, form: Form, is_warm: bool) -> Job<'a> {
        if let Some(data) = self.workload.data {
            self.cluster.alice(&format!("dd if={} iflag=nocache count=0 status=none", data.file));
            if is_warm {
                self.cluster.alice(&format!("cat {} >/dev/null", data.file));
            }
        }
        self.cluster.job("alice", &self.cluster.alice(&format!("sbatch --parsable {}", self.file(form))))
    }

    /// Pastes the summary's request in place of the same options, and lets `fix` change its own copy.
    pub fn take_advice(&self, first: &Outcome) {
        let family = |option: &str| {
            option
                .split('=')
                .next()
                .map(|name| if name.starts_with("--mem") { "--mem" } else { name }.to_owned())
        };
        let new = first.summary.next_request();
        let kept =
            self.workload.options.split(' ').filter(|old| new.iter().all(|new| family(new) != family(old)));
        self.write(Form::Pasted, &kept.chain(new.iter().copied()).collect::<Vec<_>>());
        self.cluster.alice(&format!("rightsize fix --write {}", self.file(Form::Fixed)));
    }

    pub fn faults_of_advice(&self, first: &Outcome) -> Vec<String> {
        let workload = self.workload;
        let mut findings = first.summary.findings();
        findings.sort_unstable();
        let report = self.cluster.json(&format!("rightsize --json {}", first.job));
        let holds = report["jobs"][0]["held_back"].as_array().unwrap();
        let held_back: Vec<&str> = holds.iter().map(|held| held["resource"].as_str().unwrap()).collect();
        let fixed_differs = !self.cluster.holds(&format!(
            "cd /home/alice; cmp -s {} {}",
            self.file(Form::Original),
            self.file(Form::Fixed)
        ));
        failed([
            (
                workload.findings.is_none_or(|expected| findings.join(" ") == expected),
                format!("found {findings:?}"),
            ),
            (workload.peak.is_none_or(|truth| is_near(first.peak, truth)), "the peak is off".into()),
            (
                first.changes().join(" ") == workload.changes,
                format!("expected changes to [{}]", workload.changes),
            ),
            (!first.is_whole() || held_back.join(" ") == workload.held_back, format!("held back {holds:?}")),
            (fixed_differs != workload.changes.is_empty(), "fix and the summary disagree".into()),
        ])
    }

    pub fn faults_of_rerun(&self, first: &Outcome, form: Form, again: &Outcome) -> Vec<String> {
        // Every script prints the same each time, so any complaint or missing result shows.
        let expected = if first.is_whole() { first.summary.before.as_str() } else { "ended with status 0\n" };
        let has_result = again.summary.before == expected && expected.ends_with("ended with status 0\n");
        // Only our own workloads use exactly the same each time.
        let is_exact = self.workload.findings.is_some();
        let cuts_again = !again.changes().is_empty()
            && again.summary.findings().iter().any(|rule| CUTTING_RULES.contains(rule));
        failed([
            (again.is_whole(), format!("{form:?}: {}", again.state)),
            (has_result, format!("{form:?}: printed {:?}, not {expected:?}", again.summary.before)),
            (
                !first.is_whole() || !is_exact || !cuts_again,
                format!("{form:?}: cut again:\n{}", again.summary.text),
            ),
        ])
    }

    /// Returns how many times as long the slower of the two new scripts takes. Nothing else may be running.
    pub fn slowdown(&self, first: &Outcome, reruns: &[Outcome; 2]) -> Option<f64> {
        if !first.is_whole() {
            return None;
        }
        let time = |form| Outcome::of(&self.submit(form)).seconds;
        let was_warm = self.workload.data.is_some_and(|data| data.is_warm_at_first);
        let before = if was_warm { time(Form::Original) } else { first.seconds };
        let slowdown_of = |(form, rerun): (Form, &Outcome)| {
            let mut slowdown = rerun.seconds / before;
            for _ in 0..RETIMINGS {
                if !is_too_slow(slowdown) {
                    break;
                }
                let original = time(Form::Original);
                slowdown = slowdown.min(time(form) / original);
            }
            slowdown
        };
        [Form::Pasted, Form::Fixed].into_iter().zip(reruns).map(slowdown_of).reduce(f64::max)
    }
}

pub fn is_too_slow(slowdown: f64) -> bool {
    slowdown > SLOWEST
}

fn failed(checks: impl IntoIterator<Item = (bool, String)>) -> Vec<String> {
    checks.into_iter().filter(|(holds, _)| !holds).map(|(_, fault)| fault).collect()
}
