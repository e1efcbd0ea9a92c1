//! A job's programs over all its nodes.

use std::collections::{BTreeMap, BTreeSet};

use super::series::mean;
use super::{Bytes, JobNode, NodeUsage, Program, Role, Run, Seconds, Stint};

/// Nodes may each name their programs differently. Beyond this many, the smallest count among the others.
const MAX_PROGRAMS: usize = 64;
/// A session's server or kernel runs for at least this share of the job.
const SESSION_SHARE: f64 = 0.5;

/// All the processes of one name. Its times count from the start of the run.
#[derive(Clone, Debug, Default)]
pub struct JobProgram {
    pub name: String,
    pub role: Role,
    /// They are in order and apart. Each has the CPU time of all nodes, and the memory of the fullest.
    pub stints: Vec<Stint>,
    /// The sum of each node's peak.
    pub memory_on_all_nodes: Bytes,
    /// The most processes that it had at once on a node.
    pub processes: u32,
    /// These two are sums over the nodes.
    pub ranks: u32,
    pub gpu_memory_peak: Option<Bytes>,
    pub used_gpus: bool,
    /// The mean load of its GPUs while it ran, where no other program was on them at the time.
    pub gpu_utilization: Option<f64>,
    pub has_heap: bool,
    pub was_killed: bool,
}

impl JobProgram {
    pub fn whole(&self) -> Stint {
        Stint::whole(&self.stints)
    }

    /// Whether it ran again and again, as in a loop.
    pub fn is_repeated(&self) -> bool {
        const OFTEN: usize = 3;
        const STEADY_DUTY: f64 = 0.9;
        self.stints.len() >= OFTEN || self.stints.iter().any(|stint| stint.duty() < STEADY_DUTY)
    }
}

impl Run {
    /// Returns each program of each node that has a table of them.
    pub fn node_programs(&self) -> impl Iterator<Item = (&JobNode, &NodeUsage, &Program)> {
        self.sampled_nodes().flat_map(|(node, usage)| {
            usage.programs.iter().flat_map(|table| &table.named).map(move |program| (node, usage, program))
        })
    }

    pub fn has_programs(&self) -> bool {
        self.sampled_nodes().any(|(_, usage)| usage.programs.is_some())
    }

    /// Returns the programs in the order that they started.
    pub fn programs(&self) -> Vec<JobProgram> {
        let mut by_name = BTreeMap::<&str, (JobProgram, Vec<Option<f64>>)>::new();
        for (node, usage, program) in self.node_programs() {
            let first =
                || JobProgram { name: program.name.clone(), role: program.role, ..JobProgram::default() };
            let (merged, loads) = by_name.entry(&program.name).or_insert_with(|| (first(), Vec::new()));
            let start = self.start_of(node);
            let in_the_run =
                |stint: &Stint| Stint { from: start + stint.from, to: start + stint.to, ..*stint };
            merged.stints.extend(program.stints.iter().map(in_the_run));
            merged.memory_on_all_nodes = merged.memory_on_all_nodes + program.whole().memory_peak;
            merged.processes = merged.processes.max(program.processes);
            merged.ranks = merged.ranks.saturating_add(program.ranks);
            merged.gpu_memory_peak =
                merged.gpu_memory_peak.into_iter().chain(program.gpu_memory_peak).reduce(|a, b| a + b);
            merged.used_gpus |= !program.gpus.is_empty();
            merged.has_heap |= program.heap.is_known();
            merged.was_killed |= program.was_killed;
            loads.extend(program.gpus.iter().map(|&gpu| load_of(program, gpu, usage)));
        }
        let finish = |(program, loads): (JobProgram, Vec<Option<f64>>)| JobProgram {
            stints: without_overlaps(program.stints),
            gpu_utilization: mean(loads.into_iter().collect::<Option<Vec<_>>>().unwrap_or_default()),
            ..program
        };
        let mut programs: Vec<JobProgram> = by_name.into_values().map(finish).collect();
        if programs.len() > MAX_PROGRAMS {
            programs.sort_by(|a, b| b.whole().cpu_time.0.total_cmp(&a.whole().cpu_time.0));
            programs.truncate(MAX_PROGRAMS);
        }
        programs.sort_by(|a, b| a.whole().from.0.total_cmp(&b.whole().from.0));
        programs
    }

    /// Returns the CPU time that none of the `programs` accounts for.
    pub fn other_cpu_time(&self, programs: &[JobProgram]) -> Option<Seconds> {
        Some(self.cpu().value()?.time - programs.iter().map(|program| program.whole().cpu_time).sum())
    }

    /// Returns the most memory that came and went on a node without any program being seen to hold it.
    pub fn other_memory_peak(&self) -> Option<Bytes> {
        self.sampled_nodes().filter_map(|(_, usage)| usage.programs.as_ref()?.other_memory_peak).max()
    }

    /// Returns the program that held the largest part of the fullest node's memory peak.
    pub fn peak_maker(&self) -> Option<&Program> {
        let peak = self.memory().value()?.peak;
        let is_fullest = |usage: &NodeUsage| usage.memory.value().is_some_and(|memory| memory.peak == peak);
        let (.., maker) =
            self.node_programs().find(|(_, usage, program)| program.made_peak && is_fullest(usage))?;
        Some(maker)
    }

    /// Whether a person worked in the job as it ran, so that the next one will not be the same work.
    pub fn is_session(&self) -> bool {
        let mut lasting = self
            .node_programs()
            .filter(|(_, usage, program)| program.whole().run_time() >= usage.watched * SESSION_SHARE);
        let runs_notebooks =
            || self.node_programs().any(|(.., program)| program.role == Role::NotebookRunner);
        self.submission.is_session()
            || lasting.any(|(.., program)| match program.role {
                Role::Workbench => true,
                Role::Kernel => !runs_notebooks(),
                Role::Work | Role::Launcher | Role::NotebookRunner => false,
            })
    }
}

/// Returns each name once, in the order that they first come.
pub fn distinct_names<'a>(names: impl IntoIterator<Item = &'a str>) -> Vec<&'a str> {
    let mut seen = BTreeSet::new();
    names.into_iter().filter(|&name| seen.insert(name)).collect()
}

/// Returns a GPU's mean load while the program ran, unless another program was on it too.
fn load_of(program: &Program, gpu: u32, usage: &NodeUsage) -> Option<f64> {
    const SLIGHT: f64 = 0.1;
    let whole = program.whole();
    let others = usage.programs.iter().flat_map(|table| &table.named);
    let mut beside = others.filter(|other| other.name != program.name && other.gpus.contains(&gpu));
    if beside.any(|other| other.whole().overlap(&whole) > whole.length() * SLIGHT) {
        return None;
    }
    let load = &usage.gpus.value()?.iter().find(|known| known.identity.index == gpu)?.utilization_series;
    let busy_time = |stint: &Stint| Some(stint.length() * load.mean_within(stint.from, stint.to)?);
    // The GPU was idle in the program's pauses.
    Some(program.stints.iter().map(busy_time).sum::<Option<Seconds>>()?.share_of(whole.run_time())?.min(1.0))
}

fn without_overlaps(mut stints: Vec<Stint>) -> Vec<Stint> {
    stints.sort_by(|a, b| a.from.0.total_cmp(&b.from.0));
    stints.dedup_by(|later, earlier| {
        let overlaps = later.from <= earlier.to;
        if overlaps {
            *earlier = earlier.joined(later);
        }
        overlaps
    });
    stints
}
