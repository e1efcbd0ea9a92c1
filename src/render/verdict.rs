//! What is said around a request: what it rests on, what was held back, and what to say if there is none.

use crate::advice::{Advice, Basis, Doubt, HeldBack, Hold, NewOption, Risk};
use crate::model::{JobId, JobState, Resource, Run, Tie, TieKind};
use crate::slurm::options::OptionName;
use crate::words::count;

const SESSION: &str = "An interactive session gets figures and no request, since the next will differ.";
const SPINNING: &str =
    " Busy ranks may only be waiting for each other: compare the run time with fewer tasks.";

/// Returns the name that a resource has in JSON.
pub fn key(resource: Resource) -> &'static str {
    match resource {
        Resource::Gpus => "gpus",
        Resource::Cores => "cores",
        Resource::Memory => "memory",
        Resource::Time => "time",
    }
}

fn names(resources: impl IntoIterator<Item = Resource>) -> String {
    let names: Vec<&str> = resources
        .into_iter()
        .map(|resource| if resource == Resource::Gpus { "GPUs" } else { key(resource) })
        .collect();
    match names.split_last() {
        Some((last, rest)) if !rest.is_empty() => format!("{} and {last}", rest.join(", ")),
        _ => names.concat(),
    }
}

/// Returns a sentence for each reason that held a change back.
pub fn held_back(advice: &Advice) -> Vec<String> {
    let mut by_reason: Vec<(&Hold, Vec<Resource>)> = Vec::new();
    for HeldBack { resource, reason } in &advice.held_back {
        match by_reason.iter_mut().find(|(known, _)| *known == reason) {
            Some((_, resources)) => resources.push(*resource),
            None => by_reason.push((reason, vec![*resource])),
        }
    }
    by_reason
        .into_iter()
        .map(|(hold, resources)| format!("Held back ({}): {}.", names(resources), reason(hold)))
        .collect()
}

/// Returns the same, less what goes without saying beside one run's state, notes and findings.
pub fn held_back_in_summary(advice: &Advice) -> Vec<String> {
    use Doubt::{
        EndUnknown, Failed, LengthUnknown, NotMeasured, OutOfMemory, PartlyWatched, Running, Stopped,
        TooShort,
    };
    let is_news = |held: &&HeldBack| {
        !matches!(
            held.reason,
            Hold::Doubt(
                TooShort
                    | Failed
                    | OutOfMemory
                    | Running
                    | Stopped
                    | PartlyWatched
                    | NotMeasured
                    | EndUnknown
                    | LengthUnknown
            )
        )
    };
    held_back(&Advice {
        held_back: advice.held_back.iter().filter(is_news).cloned().collect(),
        ..Advice::default()
    })
}

/// Returns a clause that says why a change was held back.
pub fn reason(hold: &Hold) -> String {
    match hold {
        Hold::Doubt(doubt) => doubt_words(*doubt),
        Hold::Line(tie) => line_words(tie),
        Hold::Option(option) => format!("the job's {option} depends on the present size"),
        Hold::LooseLayout => {
            "Slurm may spread the tasks differently next time; --ntasks-per-node would pin them".into()
        }
        Hold::LimitsUnread => "the cluster's limits could not be read".into(),
        Hold::ClusterLimit => "the cluster's limits do not allow the change".into(),
        Hold::BelowNeed => "the change would leave the job less than it was seen to need".into(),
        Hold::SizedAutomatically => {
            "--rightsize-auto sizes it, and the job's own figure is the ceiling".into()
        }
        Hold::CloseToTimeLimit => "the job ran too close to its time limit to risk being slower".into(),
    }
}

fn doubt_words(doubt: Doubt) -> String {
    match doubt {
        Doubt::TooShort => "the run was too short to show what the job needs",
        Doubt::Failed => "a run that failed shows only part of what the job needs",
        Doubt::StepFailed => "a step failed, so the job may not have done all its work",
        Doubt::Crashed => "the error output shows a crash, so the job may not have done all its work",
        Doubt::OutOfMemory => "a run was killed for memory before it showed what it needs",
        Doubt::Stopped => "a run was stopped before it showed what it needs",
        Doubt::Running => "a run is still going",
        Doubt::UnfinishedTasks => "some of the array's tasks have not run to their end",
        Doubt::Resumed => "the job may have carried on from an earlier run",
        Doubt::Resized => "the job changed its size while it ran",
        Doubt::PartlyWatched => "only part of a run was measured",
        Doubt::RowsMissing => "accounting lacks the rows of some steps",
        Doubt::EndUnknown => "how a run ended is not known",
        Doubt::LengthUnknown => "how long a run took is not known",
        Doubt::DidNothing => "the program probably did not do its work",
        Doubt::OtherJob => "the runs that completed were of another script or size",
        Doubt::LargerRun => "another run of this workload needed more",
        Doubt::FewRuns => "there are too few runs to tell",
        Doubt::VariedTimes => "the runs differ in length, and are too few to show how long one can take",
        Doubt::CutDidHarm(job) => return format!("job {job} went badly after such a cut"),
        Doubt::NotMeasured => "the figures do not show the most that was needed",
        Doubt::Unpolled => "the work was over before Slurm polled its memory",
        Doubt::HugePages => "the job used huge pages, which the memory figure leaves out",
        Doubt::GpuInHostMemory => {
            "its GPU works in the node's own memory, which the memory figure may leave out"
        }
        Doubt::OtherMemoryLimit => "this cluster holds jobs to a memory figure that is not measured here",
        Doubt::UntracedReads => "the job read much from the node's cache, and may need room for it",
        Doubt::GpusOfTasks => "it is not known which task used which GPU; try fewer for each task",
        Doubt::Session => "an interactive session does not show what a batch job needs",
        Doubt::OtherWorkers => "the cluster's other workers may need more; rightsize history goes by them all",
        Doubt::WorkerLifetime => "a dask worker must last as long as its cluster is open",
        Doubt::WorkerLimit => "a dask worker spills at 60% of its share of the memory, and must keep that room",
        Doubt::HiddenHeap => "a file of options or the node may size Java's heap; give -Xmx as its last option",
        Doubt::HeapOfLimit => "a program's heap is a share of the job's memory, and must keep its room",
        Doubt::JavaHeapOfLimit { heap, would_do } => {
            let would_do = NewOption::Mem(would_do).value();
            return format!(
                "Java's heap is a share of the job's memory, and must keep its room; with -Xmx{}m, {would_do} would do",
                heap.whole_mib()
            );
        }
        Doubt::FixedHeap(size) => {
            return format!("a program may let its heap grow to {size}, as -Xmx or the like tells it; lower that first");
        }
        Doubt::UsedGpu(number) => {
            return format!("the program used GPU {number}, and may ask for it by that number");
        }
        Doubt::WaitingWorkers(workers) => {
            return format!("{workers} workers mostly waited, and fewer cores may mean fewer workers");
        }
    }
    .into()
}

/// The words never include `#SBATCH`, since programs take a line that starts so for part of the request.
fn line_words(tie: &Tie) -> String {
    let effect = match tie.kind {
        TieKind::StepShare if tie.amount.is_none() => "gives a step a share of its own, which must still fit",
        TieKind::Size | TieKind::PossibleSize | TieKind::TotalCores | TieKind::StepShare => {
            "counts on that much; change it to go lower"
        }
        TieKind::ConcurrentSteps => "runs steps side by side, which would then queue",
        TieKind::Arithmetic | TieKind::DefaultHeap => "depends on how much the job is given",
        TieKind::Workers => "starts a worker for each core, and they may be waiting on something else",
        TieKind::ForeignDirective => "overrides the same option of Slurm's; write it in Slurm's form",
        TieKind::IgnoredDirective => "comes after a command, so sbatch ignores it; move it to the top",
        TieKind::InnerScript => "belongs to a script that this one submits; change it there",
        TieKind::Unknown => "depends on the present size",
    };
    format!("line {} of {} ({}) {effect}", tie.line, tie.file.as_deref().unwrap_or("the script"), tie.text)
}

/// Returns the sentences that follow a request: what it rests on, and what else it replaces.
pub fn grounds(job: &Run, advice: &Advice) -> Option<String> {
    if !advice.has_request() {
        return None;
    }
    let mut text = match advice.based_on_runs {
        1 => "This rests on 1 run, and holds for the same input.".to_owned(),
        runs if advice.like_runs == 1 => {
            format!("This rests on {runs} runs. Only one is like this job, so it holds for the same input.")
        }
        runs => format!("This rests on {}{}.", count(runs, "run"), risk_words(advice.risk)),
    };
    let names = |wanted| advice.next_request.iter().any(|option| option.name() == wanted);
    if names(OptionName::TimeMin) && !names(OptionName::Time) && advice.tool_request.is_none() {
        text.push_str(" Here --time-min only helps the scheduler plan: the job may still use all its time.");
    }
    if job.script.is_none() && !job.submission.interactive && job.id != JobId::NONE {
        text.push_str(" The script was not read: check it for sizes of its own.");
    }
    Some(text)
}

pub fn unread_history(advice: &Advice) -> Option<String> {
    advice
        .unread_history
        .as_ref()
        .map(|reason| format!("This workload's history could not be read: {reason}."))
}

/// Returns a clause such as "; about 1 in 200 may need more memory", or nothing if no risk is known.
pub fn risk_words(risk: Risk) -> String {
    match (risk.memory.map(one_in), risk.time.map(one_in)) {
        (Some(memory), Some(time)) => format!("; {memory} may need more memory, and {time} more time"),
        (Some(memory), None) => format!("; {memory} may need more memory"),
        (None, Some(time)) => format!("; {time} may need more time"),
        (None, None) => String::new(),
    }
}

/// An estimate is worth one digit, and no trace is long enough to bear out a very small one.
fn one_in(chance: f64) -> String {
    const MOST_RUNS: f64 = 10_000.0;
    let runs = 1.0 / chance;
    if runs > MOST_RUNS {
        return format!("under 1 in {MOST_RUNS}");
    }
    let step = 10_f64.powf(runs.log10().floor());
    format!("about 1 in {:.0}", (runs / step).round() * step)
}

/// Accounting does not keep which of the three memory options a job used, and Slurm takes only one.
pub fn memory_caveat(job: &Run, advice: &Advice) -> Option<&'static str> {
    if job.request()?.memory.is_some() || advice.tool_request.is_some() {
        return None;
    }
    advice.next_request.iter().find_map(|option| match option {
        NewOption::Mem(_) => Some("--mem also replaces any --mem-per-cpu or --mem-per-gpu."),
        NewOption::MemPerCpu(_) => Some("--mem-per-cpu also replaces any --mem or --mem-per-gpu."),
        _ => None,
    })
}

/// Returns what is said of a run that has no findings.
pub fn without_findings(job: &Run, advice: &Advice) -> String {
    match (advice.basis, job.state) {
        (Basis::Unfinished, JobState::Completed) => {
            "No advice: the script completed, but a part of it failed.".into()
        }
        (Basis::Whole, JobState::Running) => "No findings so far.".into(),
        (Basis::Whole, _) if is_well_sized(advice) => "This job was well sized: nothing to change.".into(),
        _ => without_request(advice),
    }
}

pub fn is_well_sized(advice: &Advice) -> bool {
    let all_fit = !advice.fits.is_empty() && advice.fits.iter().all(|&(_, fits)| fits);
    advice.basis == Basis::Whole
        && all_fit
        && advice.next_request.is_empty()
        && !advice.has_request()
        && advice.held_back.is_empty()
        && advice.stage_split.is_none()
}

/// Returns what is said of a run or a group that has neither findings nor a request.
pub fn without_request(advice: &Advice) -> String {
    match advice.basis {
        Basis::Whole if !advice.held_back.is_empty() => {
            format!("No change can be promised.{}", what_was_checked(advice))
        }
        Basis::Whole => format!("Nothing to change in what was measured.{}", what_was_checked(advice)),
        Basis::Session => SESSION.into(),
        Basis::TooShort => "Too short a run to advise on.".into(),
        Basis::Unfinished => "No advice: only a run that completes shows what the job needs.".into(),
        Basis::EndUnknown => "No advice: how the run ended is not known.".into(),
        Basis::LengthUnknown => "No advice: how long the run took is not known.".into(),
        Basis::PartlyMeasured => "No advice: too little of this run was measured.".into(),
    }
}

fn what_was_checked(advice: &Advice) -> String {
    let those = |wanted: bool| {
        names(advice.fits.iter().filter(|&&(_, fits)| fits == wanted).map(|&(resource, _)| resource))
    };
    let checked = match (those(true), those(false)) {
        (_, unknown) if unknown.is_empty() => String::new(),
        (fitting, unknown) if fitting.is_empty() => format!(" Not shown to fit: {unknown}."),
        (fitting, unknown) => format!(" Shown to fit: {fitting}. Not shown: {unknown}."),
    };
    checked + if advice.ranks_may_spin { SPINNING } else { "" }
}
