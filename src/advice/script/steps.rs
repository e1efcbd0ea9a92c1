//! Finds what `srun` and `mpirun` lines take for granted.

use super::lines::{CORES_BEGIN, Line};
use super::pattern::Pattern;
use crate::model::{GpuScope, MemoryRequest, Resource, Tie, TieKind};
use crate::slurm::directives::{Directive, Directives};
use crate::slurm::options::OptionName;

static SRUN: Pattern = Pattern::new(r"\b srun \s [^;|&]*");
static IN_BACKGROUND: Pattern = Pattern::new(r"(?: ^ | [^&>|] ) & \s* (?: $ | [^&>\s] )");
static LOOP: Pattern = Pattern::new(r"(?: ^ | ; ) \s* (?: for | while | until ) \b");
static LAUNCHER: Pattern = Pattern::new(r"\b (?: xargs | parallel ) \s");
static MPI_RANKS: Pattern = Pattern::new(
    r#"\b mpi(?:run|exec) \S* \s (?: [^;|&]*? \s )?? --? (?:np|n|c) \s+ ["']? (?<count>\d+) \b"#,
);
static MPI_THREADS: Pattern = Pattern::new(r"\b (?:PE|pe) = (?<count>\d+)");

pub fn ties(lines: &[Line]) -> Vec<Tie> {
    let steps = lines.iter().map(|line| SRUN.all(&line.text).count()).sum::<usize>();
    let may_repeat = steps > 1 || lines.iter().any(|line| LOOP.is_in(&line.text));
    // A step also runs beside others if the function or the subshell that it is in is put in the background.
    let has_background_work =
        lines.iter().any(|line| IN_BACKGROUND.is_in(&line.text) || LAUNCHER.is_in(&line.text));
    let is_launched = lines.iter().any(|line| LAUNCHER.is_in(&line.text));
    let side_by_side = has_background_work && (may_repeat || is_launched);

    let mut ties = Vec::new();
    for line in lines {
        for step in SRUN.all(&line.text) {
            ties.extend(of_step(line, step.text(), side_by_side && !step.text().contains("--overlap")));
        }
        if let Some(ranks) = MPI_RANKS.first(&line.text) {
            let threads =
                MPI_THREADS.first(&line.text).and_then(|threads| threads.number("count")).unwrap_or(1);
            let cores = ranks.number("count").map(|ranks| ranks.saturating_mul(threads));
            ties.push(line.tie(Resource::Cores, TieKind::TotalCores, cores, ranks.text()));
        }
    }
    ties
}

fn of_step(line: &Line, command: &str, side_by_side: bool) -> Vec<Tie> {
    let step = Directives::of_command_line(command);
    let words = |option: &Directive| format!("srun {}", command.get(option.span.clone()).unwrap_or_default());
    let mut ties = Vec::new();
    // An option that is given the job's own number of cores changes with it.
    for option in step.options.iter().filter(|option| !option.value.contains(CORES_BEGIN)) {
        if let Some((resource, amount)) = share(&step, option) {
            let amount = if side_by_side { None } else { amount };
            ties.push(line.tie(resource, TieKind::StepShare, amount, &words(option)));
        }
        if let (OptionName::Tasks, Some(tasks @ 2..)) = (option.name, step.count(OptionName::Tasks)) {
            let cores = u64::from(tasks) * u64::from(step.count(OptionName::CpusPerTask).unwrap_or(1));
            ties.push(line.tie(Resource::Cores, TieKind::TotalCores, Some(cores), &words(option)));
        }
    }
    if side_by_side {
        ties.push(line.tie(Resource::Cores, TieKind::ConcurrentSteps, None, "srun"));
    }
    ties
}

/// Returns the resource that one of a step's options takes a share of, and how large that is if it can be told.
fn share(step: &Directives, option: &Directive) -> Option<(Resource, Option<u64>)> {
    if option.name == OptionName::MinCpus {
        return Some((Resource::Cores, None));
    }
    let resource = option.name.resource()?;
    let amount = match resource {
        Resource::Cores => step.count(OptionName::CpusPerTask).map(u64::from),
        Resource::Memory => match step.memory() {
            Some(MemoryRequest::WholeNode) => return None,
            Some(MemoryRequest::PerNode(size)) => Some(size.0),
            _ => None,
        },
        Resource::Gpus
            if option.name == OptionName::Gres
                && !option.value.contains('$')
                && !option.value.contains("gpu") =>
        {
            return None;
        }
        Resource::Gpus => {
            let gpus =
                step.gpus().filter(|gpus| !matches!(gpus.scope, GpuScope::PerTask | GpuScope::PerSocket));
            if option.value.contains('$') { None } else { gpus.map(|gpus| gpus.count.into()) }
        }
        // A step may be given a longer limit than its job has.
        Resource::Time => return None,
    };
    Some((resource, amount))
}

/// Returns the line with only the programs that its steps start, so that `srun --mem` is not taken for theirs.
pub fn without_srun_options(line: &str) -> String {
    SRUN.replace(line, |step| {
        let start = Directives::of_command_line(step.text()).command_start;
        start.and_then(|start| step.text().get(start..)).unwrap_or_default().into()
    })
}
