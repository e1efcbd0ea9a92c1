//! The plugin in `sbatch`, as the user: the line about waste or a likely kill, and the start of `--rightsize-auto`.
//!
//! The settings, the script and the store can each hang, so a forked child reads them, and is left behind if it is late.
#![forbid(unsafe_code)]

use std::io::{self, IsTerminal, Write};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::auto::Ceiling;
use super::ffi::{self, Spank};
use super::options::Options;
use super::sbatch_options::SbatchOptions;
use super::submission::Submitted;
use crate::advice::{self, InProgress};
use crate::format::to_json;
use crate::history::sources;
use crate::history::upcoming::Upcoming;
use crate::model::{AutoMemory, Bytes, Inventory, MemoryRequest};
use crate::render;
use crate::settings::{Destination, Settings};
use crate::slurm::options::OptionName;
use crate::sys::clock::Deadline;
use crate::sys::fork::Forked;
use crate::sys::self_limits::KillTimer;

const HINT_TIME: Duration = Duration::from_millis(150);
/// Automatic sizing was asked for, and may have to fetch the cluster's limits or read records that no index has.
const AUTO_TIME: Duration = Duration::from_secs(3);
const MAX_UNINDEXED_FOR_HINT: u64 = 1 << 20;
const MAX_UNINDEXED_FOR_AUTO: u64 = 32 << 20;
const MAX_ANSWER_BYTES: usize = 16 << 10;

/// What the child found.
#[derive(Default, Serialize, Deserialize)]
struct Answer {
    hint: Option<String>,
    /// Why `--rightsize-auto` can do nothing for this job.
    refusal: Option<String>,
    /// The memory that would do, in MiB.
    cut_to: Option<u64>,
}

struct Question<'a> {
    submitted: &'a Submitted,
    wants_hint: bool,
    /// It is set if the job is to be sized.
    auto: Option<AutoMemory>,
    deadline: Deadline,
}

fn say(line: &str) {
    let _ = writeln!(io::stderr(), "{line}");
}

fn say_refusal(reason: &str) {
    say(&format!("rightsize: --rightsize-auto leaves this job as it is: {}", render::clean(reason)));
}

/// Call it for each of a job's components, once its options are settled.
pub fn before_submission(spank: &Spank, options: &Options) {
    Ceiling::withdraw();
    let wants_hint = io::stderr().is_terminal() && options.destination != Some(Destination::Off);
    if !wants_hint && !options.is_auto {
        return;
    }
    let Some(sbatch) = SbatchOptions::find() else {
        if options.is_auto {
            say_refusal("only a job of sbatch can be requeued");
        }
        return;
    };
    let submitted = Submitted::of(&sbatch);
    let auto = options
        .is_auto
        .then(|| as_asked(&sbatch, &submitted).inspect_err(|reason| say_refusal(reason)).ok())
        .flatten();
    let wants_hint = wants_hint
        && sbatch.get("quiet").is_none()
        && sbatch.get("clusters").is_none()
        && !submitted.is_heterogeneous;
    if !wants_hint && auto.is_none() {
        return;
    }

    let time = if auto.is_some() { AUTO_TIME } else { HINT_TIME };
    let question = Question { submitted: &submitted, wants_hint, auto, deadline: Deadline::after(time) };
    let answer = question.ask_in_child(&spank.arguments, time).unwrap_or_else(|| Answer {
        refusal: Some("the settings or your stored runs could not be read in time".into()),
        ..Answer::default()
    });
    answer.hint.as_deref().inspect(|line| say(line));
    match (auto, answer.refusal) {
        (Some(_), Some(reason)) => say_refusal(&reason),
        (Some(auto), None) => apply(&sbatch, &submitted, auto, answer.cut_to),
        (None, _) => {}
    }
}

/// Returns the job's memory as it stands, or why the job cannot be sized.
fn as_asked(sbatch: &SbatchOptions, submitted: &Submitted) -> Result<AutoMemory, &'static str> {
    let may_requeue = match (sbatch.get("requeue").or_else(|| sbatch.get("no-requeue"))).as_deref() {
        Some(choice) => choice == "requeue",
        None => ffi::requeues_by_default(),
    };
    if !may_requeue {
        return Err("it cannot be requeued; --requeue allows that");
    }
    if sbatch.get("clusters").is_some() || submitted.is_heterogeneous {
        return Err("it is heterogeneous, or for another cluster");
    }
    let options = &submitted.options;
    if options.exclusive {
        return Err("it has its nodes to itself");
    }
    let nodes = options.count(OptionName::Nodes);
    let has_loose_tasks = nodes > Some(1)
        && options.value(OptionName::TasksPerNode).is_none()
        && options.count(OptionName::Tasks).is_some_and(|tasks| Some(tasks) != nodes);
    match options.memory() {
        Some(MemoryRequest::PerNode(_)) if has_loose_tasks => {
            Err("Slurm may spread its tasks unevenly; --ntasks-per-node would pin them")
        }
        Some(MemoryRequest::PerNode(asked)) => Ok(AutoMemory { asked, given: asked, is_per_cpu: false }),
        Some(MemoryRequest::PerCpu(asked)) if asked > Bytes::ZERO => {
            Ok(AutoMemory { asked, given: asked, is_per_cpu: true })
        }
        _ => Err("it names no amount with --mem or --mem-per-cpu"),
    }
}

fn apply(sbatch: &SbatchOptions, submitted: &Submitted, auto: AutoMemory, cut_to: Option<u64>) {
    let may_be_cut = cut_to.is_some() || submitted.options.value(OptionName::Array).is_some();
    let appends = sbatch.get("open-mode").map_or_else(ffi::appends_by_default, |mode| mode.starts_with('a'));
    // Slurm would otherwise empty the output of a job that is requeued.
    let empties_output = may_be_cut && !appends && sbatch.set("open-mode", "append");
    Ceiling { asked: auto.asked, is_per_cpu: auto.is_per_cpu, empties_output }.export();
    if let Some(mib) = cut_to {
        sbatch.set(if auto.is_per_cpu { "mem-per-cpu" } else { "mem" }, &format!("{mib}M"));
    }
}

impl Question<'_> {
    fn ask_in_child(&self, plugstack: &[String], time: Duration) -> Option<Answer> {
        let child = Forked::start(c"rightsize-ask", &[], |output| {
            let _ = KillTimer::start(time * 2);
            let _ = output.write_all(&to_json(&self.answer(&Settings::load(plugstack).0)));
        })
        .ok()?;
        let written = child.result(MAX_ANSWER_BYTES, self.deadline);
        if written.is_err() {
            child.kill();
        }
        serde_json::from_slice(&written.ok()?).ok()
    }

    fn answer(&self, settings: &Settings) -> Answer {
        let mut answer = Answer::default();
        let wants_hint = self.wants_hint && settings.submit_hint && settings.enabled;
        let script =
            (wants_hint || self.auto.is_some()).then(|| self.submitted.script(self.deadline)).flatten();
        let inventory = match self.auto.filter(|_| settings.auto) {
            Some(_) => sources::cached_inventory(self.deadline.earlier_by(AUTO_TIME / 3)),
            None => sources::kept_inventory().unwrap_or_default(),
        };
        let is_heterogeneous = script.as_ref().is_some_and(|script| script.components.len() > 1);
        answer.refusal = self
            .auto
            .and_then(|auto| self.refusal(auto, is_heterogeneous, settings, &inventory))
            .map(Into::into);
        let auto = self.auto.filter(|_| answer.refusal.is_none());

        let Some((script, store)) = script.filter(|_| !is_heterogeneous).zip(sources::own_store(settings))
        else {
            return answer;
        };
        let known = self.submitted.as_run(&script);
        let max_unindexed = if auto.is_some() { MAX_UNINDEXED_FOR_AUTO } else { MAX_UNINDEXED_FOR_HINT };
        let policy = &settings.policy;
        let found = store.with_index(max_unindexed, |index| {
            Upcoming::of_submission(&known, &self.submitted.options, index, policy)
        });
        let Ok((_, Some(mut upcoming))) = found else { return answer };
        upcoming.job.auto = auto;
        if auto.is_some() {
            answer.cut_to = upcoming.memory(InProgress::default(), &inventory, policy).map(Bytes::whole_mib);
        }
        if wants_hint {
            let warning = advice::preview(&upcoming.others, &upcoming.job, &inventory, policy);
            answer.hint = warning.map(|warning| self.hint(warning, &upcoming));
        }
        answer
    }

    fn refusal(
        &self,
        auto: AutoMemory,
        is_heterogeneous: bool,
        settings: &Settings,
        inventory: &Inventory,
    ) -> Option<&'static str> {
        let partitions = self.submitted.options.value(OptionName::Partition);
        let is_measured = settings.partitions.is_empty()
            || partitions.is_some_and(|names| names.split(',').all(|name| settings.covers(Some(name))));
        // Slurm gives such a job more cores with less memory each, which would look like a cut of ours.
        let is_over_limit = auto.is_per_cpu
            && (inventory.partitions.iter())
                .filter(|partition| {
                    partitions.is_none_or(|names| names.split(',').any(|name| name == partition.name))
                })
                .any(|partition| partition.max_memory_per_cpu.is_some_and(|most| auto.asked > most));
        if !settings.enabled || !settings.auto {
            Some("this site has turned it off")
        } else if settings.store.directory.is_none() {
            Some("this site stores no runs")
        } else if !is_measured {
            Some("it does not name a partition that is measured")
        } else if is_heterogeneous {
            Some("it is heterogeneous")
        } else {
            is_over_limit.then_some("its --mem-per-cpu is above a partition's limit")
        }
    }

    /// `fix` goes by the runs that had the script's own sizes, so any other job is pointed to a report.
    fn hint(&self, warning: advice::Warning, upcoming: &Upcoming) -> String {
        let submitted = self.submitted;
        let can_be_fixed =
            submitted.has_own_script() && upcoming.is_same_request && !submitted.overrides_sizes;
        let job = match warning {
            advice::Warning::LikelyKill { job, .. } => job.submitted(),
            advice::Warning::LargeWaste { .. } => upcoming.model.submitted(),
        };
        match submitted.typed_script.as_deref().filter(|script| can_be_fixed && script.is_ascii()) {
            Some(script) => render::hint(warning, &["rightsize", "fix", script]),
            None => render::hint(warning, &["rightsize", &job.to_string()]),
        }
    }
}
