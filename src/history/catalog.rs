//! The runs that a command is about, each from the best source that has it.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::Observer;
use super::script::OwnScripts;
use crate::advice::{self, Advice, Member, Policy, Unstarted, advise_group, latest_of};
use crate::history::{Group, GroupKind};
use crate::model::{Inventory, JobId, JobState, Measured, Run, ScriptFacts, Seconds, Submission, UnixTime};
use crate::slurm::directives::Directives;
use crate::slurm::options::OptionName;
use crate::slurm::sacct::AccountedRun;
use crate::slurm::values::array_indices;

/// A node's idea of when a run began is this close to the controller's, or else later, but within the run.
const CLOCK_SKEW: Seconds = Seconds(5.0);

/// An earlier run with the same id that ended longer ago than this was another job.
const LONGEST_REQUEUE: Seconds = Seconds(60.0 * 86_400.0);

#[derive(Clone, Copy)]
pub enum Entry<'a> {
    Stored(&'a Run),
    Accounted(&'a AccountedRun),
}

impl<'a> Entry<'a> {
    pub fn id(self) -> JobId {
        match self {
            Self::Stored(stored) => stored.id,
            Self::Accounted(run) => run.id,
        }
    }

    pub fn state(self) -> JobState {
        match self {
            Self::Stored(stored) => stored.state,
            Self::Accounted(run) => run.state.unwrap_or(JobState::Ended),
        }
    }

    pub fn started_at(self) -> UnixTime {
        match self {
            Self::Stored(stored) => stored.started_at,
            Self::Accounted(run) => run.started_at.unwrap_or_default(),
        }
    }

    pub fn ended_at(self) -> UnixTime {
        match self {
            Self::Stored(stored) => stored.ended_at(),
            Self::Accounted(run) => run.ended_at.unwrap_or_default(),
        }
    }

    pub fn has_started(self) -> bool {
        !matches!(self, Self::Accounted(run) if !run.has_run())
    }

    /// Whether it ran, and has ended.
    pub fn is_finished(self) -> bool {
        self.has_started() && self.state().has_ended()
    }

    /// Whether this is an earlier run of the same job as `later`, which has the same id.
    fn is_leg_before(self, later: Self) -> bool {
        self.is_finished() && self.started_at() < later.started_at() && !self.is_of_another_job_than(later)
    }

    /// Whether this only shares its id with `later`, because Slurm reuses ids.
    pub fn is_of_another_job_than(self, later: Self) -> bool {
        let is_stale = self.is_finished()
            && self.ended_at().0 > 0.0
            && later.started_at().since(self.ended_at()) > LONGEST_REQUEUE;
        let (ours, theirs) = (self.submission(), later.submission());
        is_stale || ours.user.as_ref().zip(theirs.user.as_ref()).is_some_and(|(ours, theirs)| ours != theirs)
    }

    pub fn script(self) -> Option<&'a ScriptFacts> {
        if let Self::Stored(run) = self { run.script.as_ref() } else { None }
    }

    /// One row can stand for all of an array's tasks that have not started.
    pub fn tasks(self) -> u32 {
        match self {
            Self::Stored(_) => 1,
            Self::Accounted(run) => run.waiting_tasks.max(1),
        }
    }

    pub fn submission(self) -> Cow<'a, Submission> {
        match self {
            Self::Stored(stored) => Cow::Borrowed(&stored.submission),
            Self::Accounted(run) => Cow::Owned(run.submission()),
        }
    }
}

/// Where an entry is in its catalog.
#[derive(Clone, Copy)]
enum Place {
    Stored(usize),
    Accounted(usize),
}

pub struct Catalog {
    observer: &'static dyn Observer,
    stored: Vec<Run>,
    accounted: Vec<AccountedRun>,
    /// The runs of each id that has several, as a job that was requeued does.
    legs: HashMap<JobId, Vec<Place>>,
    /// This is `None` for a saved file, whose paths may be another machine's.
    pub own_scripts: Option<OwnScripts>,
    pub inventory: Inventory,
}

impl Catalog {
    /// A stored run replaces accounting's row for it, and borrows what only accounting knows.
    pub fn new(
        mut stored: Vec<Run>,
        mut accounted: Vec<AccountedRun>,
        observer: &'static dyn Observer,
    ) -> Self {
        stored.sort_by(|a, b| a.key().cmp(&b.key()));
        stored.dedup_by(|a, b| a.key() == b.key());
        let mut by_raw_id = HashMap::<u32, Vec<&mut Run>>::new();
        for run in &mut stored {
            by_raw_id.entry(run.id.raw).or_default().push(run);
        }
        accounted.retain(|run| {
            let is_same_run = |job: &Run| {
                let began_after =
                    run.started_at.is_some_and(|start| start.since(job.started_at) <= CLOCK_SKEW);
                began_after
                    && run.ended_at.map_or(
                        run.started_at.is_some_and(|start| job.started_at.since(start) <= CLOCK_SKEW),
                        |end| job.started_at <= end,
                    )
            };
            let Some(job) =
                by_raw_id.get_mut(&run.id.raw).and_then(|jobs| jobs.iter_mut().find(|job| is_same_run(job)))
            else {
                return true;
            };
            let known = run.submission();
            job.submission.comment = known.comment.or(job.submission.comment.take());
            job.submission.command_line = known.command_line.or(job.submission.command_line.take());
            if !run.steps.is_empty() {
                job.accounting = Some(Measured::Value(run.accounting()));
            }
            false
        });
        stored.iter_mut().for_each(Run::check_coverage);
        let mut catalog = Self {
            observer,
            stored,
            accounted,
            legs: HashMap::new(),
            own_scripts: None,
            inventory: Inventory::default(),
        };
        catalog.index_legs();
        catalog
    }

    /// Puts the figures so far in place of accounting's row for a run that goes on.
    pub fn add_running(&mut self, mut job: Run) {
        let is_same_run = |run: &mut AccountedRun| {
            run.id.raw == job.id.raw && run.state.is_some_and(|state| !state.has_ended())
        };
        let rows: Vec<AccountedRun> = self.accounted.extract_if(.., is_same_run).collect();
        job.accounting = rows.last().map(|run| Measured::Value(run.accounting()));
        self.stored.push(job);
        self.index_legs();
    }

    fn index_legs(&mut self) {
        let stored = (0..self.stored.len()).map(Place::Stored);
        let mut places: Vec<Place> = stored.chain((0..self.accounted.len()).map(Place::Accounted)).collect();
        places.sort_by_key(|&place| (self.at(place).id(), self.at(place).started_at().0 as i64));
        let by_id = places.chunk_by(|&a, &b| self.at(a).id() == self.at(b).id());
        self.legs =
            by_id.filter(|legs| legs.len() > 1).map(|legs| (self.at(legs[0]).id(), legs.to_vec())).collect();
    }

    fn at(&self, place: Place) -> Entry<'_> {
        match place {
            Place::Stored(index) => Entry::Stored(&self.stored[index]),
            Place::Accounted(index) => Entry::Accounted(&self.accounted[index]),
        }
    }

    /// Returns the entries by the id that `sbatch` printed, and within that in the order that they started.
    pub fn entries(&self) -> Vec<Entry<'_>> {
        let mut entries: Vec<_> = self
            .stored
            .iter()
            .map(Entry::Stored)
            .chain(self.accounted.iter().map(Entry::Accounted))
            .collect();
        entries.sort_by_key(|entry| {
            (
                entry.id().submitted(),
                !entry.is_finished(),
                entry.started_at().0 as i64,
                entry.id().het,
                entry.id().array,
            )
        });
        entries
    }

    pub fn job<'a>(&self, entry: Entry<'a>) -> Cow<'a, Run> {
        let mut job = match entry {
            Entry::Stored(stored) => Cow::Borrowed(stored),
            Entry::Accounted(run) => {
                let (job, problem) = run.job(&self.inventory);
                if let Some(problem) = problem {
                    self.observer.warn(&problem);
                }
                Cow::Owned(job)
            }
        };
        if let Some(scripts) = self.own_scripts.as_ref().filter(|scripts| scripts.has_more_on(&job)) {
            scripts.fill_in(job.to_mut());
        }
        job
    }

    /// Returns a run with its advice, which is worked out anew even if the run is stored.
    pub fn assess<'a>(&self, entry: Entry<'a>, policy: &Policy) -> (Cow<'a, Run>, Advice) {
        let job = self.job(entry);
        if matches!(entry, Entry::Stored(_)) && !job.state.has_ended() {
            let advice = advice::advise_so_far(&job, policy);
            return (job, advice);
        }
        let legs = self.legs.get(&job.id).into_iter().flatten().map(|&place| self.at(place));
        let earlier: Vec<Run> =
            legs.filter(|leg| leg.is_leg_before(entry)).map(|leg| self.job(leg).into_owned()).collect();
        let advice = advice::advise_after(&earlier, &job, &self.inventory, policy);
        (job, advice)
    }

    /// Returns the group of `entries`, all of which stand for the request.
    pub fn group(&self, kind: GroupKind, name: String, entries: &[Entry<'_>], policy: &Policy) -> Group {
        let edited_since = |run: &Run| {
            if kind == GroupKind::Script { self.own_scripts.as_ref()?.edited_since(run) } else { None }
        };
        let group = self.group_with(kind, name, entries, policy, |_, mut run| {
            // The request will be pasted into the script as it is now.
            if let Some(saved) = edited_since(&run) {
                saved.script.lend_ties_to(run.to_mut());
            }
            Member { run, stands: true }
        });
        Group { was_edited: group.latest.as_ref().and_then(edited_since).is_some(), ..group }
    }

    /// `member` may fill in more of each run before it is judged, and says whether the run stands.
    pub fn group_with<'a>(
        &self,
        kind: GroupKind,
        name: String,
        entries: &[Entry<'a>],
        policy: &Policy,
        member: impl Fn(Entry<'a>, Cow<'a, Run>) -> Member<Cow<'a, Run>>,
    ) -> Group {
        let mut states = BTreeMap::<JobState, u32>::new();
        for entry in entries {
            let runs = states.entry(entry.state()).or_default();
            *runs = runs.saturating_add(entry.tasks());
        }
        let mut started: Vec<Entry<'a>> =
            entries.iter().copied().filter(|entry| entry.has_started()).collect();
        started.sort_by_key(|entry| entry.started_at().0 as i64);
        let members = started.iter().map(|&entry| member(entry, self.job(entry)));
        let latest = latest_of(&members).map(|(_, member)| member.run.into_owned());
        let advice = advise_group(members, unstarted(entries, latest.as_ref()), &self.inventory, policy);
        Group { kind, name, folder: None, program: None, was_edited: false, states, latest, advice }
    }
}

/// An array that was cancelled before it was through counts only until the workload is submitted again.
fn unstarted(entries: &[Entry<'_>], latest: Option<&Run>) -> Unstarted {
    let latest_submission = entries.iter().map(|entry| entry.id().submitted()).max();
    let is_missing = |entry: &Entry<'_>| {
        let is_task =
            entry.id().array.is_some() || matches!(entry, Entry::Accounted(run) if run.waiting_tasks > 0);
        is_task
            && !entry.has_started()
            && (!entry.state().has_ended() || Some(entry.id().submitted()) == latest_submission)
    };
    let lacks_tasks =
        entries.iter().any(is_missing) || latest.is_some_and(|latest| names_untried_tasks(latest, entries));
    if lacks_tasks { Unstarted::SomeTasks } else { Unstarted::None }
}

/// Accounting may have no row for a task that was cancelled while it waited, and a pilot leaves tasks out.
fn names_untried_tasks(latest: &Run, entries: &[Entry<'_>]) -> bool {
    if latest.id.array.is_none() {
        return false;
    }
    let started = || entries.iter().copied().filter(|entry| entry.has_started());
    let typed = Directives::of_command_line(latest.submission.command_line.as_deref().unwrap_or_default());
    let in_script = latest.script.as_ref().and_then(|script| script.array.as_deref());
    [typed.value(OptionName::Array), in_script]
        .into_iter()
        .flatten()
        .any(|array| lacks_a_task_of(array, started()))
}

/// Whether `array`, the value of an `--array`, names a task that is not among `entries`.
pub fn lacks_a_task_of<'a>(array: &str, entries: impl Iterator<Item = Entry<'a>>) -> bool {
    let present: HashSet<u32> = entries.filter_map(|entry| Some(entry.id().array?.1)).collect();
    array_indices(array).any(|index| !present.contains(&index))
}
