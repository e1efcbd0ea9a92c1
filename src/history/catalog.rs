//! The runs that a command is about, each from the best source that has it.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};

use super::entry::{Entry, Supplement, stored_run};
use super::script::OwnScripts;
use super::store::{Index, Row};
use super::{Group, GroupKind, Observer, recall};
use crate::advice::{self, Advice, Member, Members, Policy, Unstarted, advise_group};
use crate::model::{Inventory, JobId, JobState, Measured, RecordPart, Run, Seconds, UnixTime};
use crate::slurm::directives::Directives;
use crate::slurm::options::OptionName;
use crate::slurm::sacct::AccountedRun;
use crate::slurm::values::array_indices;

/// A node's idea of when a run began is this close to the controller's, or else later, but within the run.
const CLOCK_SKEW: Seconds = Seconds(5.0);

/// Some of a store's runs.
pub struct Stored {
    pub index: Index,
    pub rows: Vec<Row>,
}

/// Where an entry is in its catalog.
#[derive(Clone, Copy)]
enum Place {
    Stored(usize),
    Running(usize),
    Copied(usize),
    Accounted(usize),
}

pub struct Catalog {
    observer: &'static dyn Observer,
    stored: Option<Stored>,
    /// There is a place for each stored run.
    supplements: Vec<Option<Box<Supplement>>>,
    running: Vec<Run>,
    copies: Vec<RecordPart>,
    accounted: Vec<AccountedRun>,
    /// The runs of each id that has several, as a job that was requeued does.
    legs: HashMap<JobId, Vec<Place>>,
    /// This is `None` for a saved file, whose paths may be another machine's.
    pub own_scripts: Option<OwnScripts>,
    pub inventory: Inventory,
}

/// Whether accounting's `run` is the one that is stored as `row`.
pub fn is_same_run(row: &Row, run: &AccountedRun) -> bool {
    is_the_run(row.id(), row.started_at(), run)
}

fn is_the_run(id: JobId, started_at: UnixTime, run: &AccountedRun) -> bool {
    let Some(start) = run.started_at.filter(|_| run.id.raw == id.raw) else { return false };
    let is_within =
        run.ended_at.map_or(started_at.since(start) <= CLOCK_SKEW, |end| started_at.0.floor() <= end.0);
    start.since(started_at) <= CLOCK_SKEW && is_within
}

impl Catalog {
    /// A stored run replaces accounting's row for it, and borrows what only accounting knows.
    pub fn new(
        stored: Option<Stored>,
        mut accounted: Vec<AccountedRun>,
        observer: &'static dyn Observer,
    ) -> Self {
        let rows = stored.as_ref().map_or(&[][..], |stored| &stored.rows);
        let mut by_raw_id: Vec<(u32, usize)> = rows.iter().map(|row| row.id().raw).zip(0..).collect();
        by_raw_id.sort_unstable();
        let mut supplements: Vec<Option<Box<Supplement>>> = rows.iter().map(|_| None).collect();
        accounted.retain(|run| {
            let first = by_raw_id.partition_point(|&(raw, _)| raw < run.id.raw);
            let mut places = by_raw_id[first..].iter().take_while(|&&(raw, _)| raw == run.id.raw);
            let stored = places.find(|&&(_, place)| is_same_run(&rows[place], run));
            stored.inspect(|&&(_, place)| supplements[place] = Some(Box::new(Supplement::of(run)))).is_none()
        });
        accounted.shrink_to_fit();
        let mut catalog = Self {
            observer,
            stored,
            supplements,
            running: Vec::new(),
            copies: Vec::new(),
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
        self.running.push(job);
        self.index_legs();
    }

    /// Puts the staff's copies in place of accounting's rows, but not of the caller's own records, which have more.
    pub fn add_copies(&mut self, copies: Vec<RecordPart>) {
        if copies.is_empty() {
            return;
        }
        let own = self.stored.iter().flat_map(|stored| &stored.rows);
        let mut known: HashSet<(u32, i64)> =
            own.map(|row| (row.id().raw, row.started_at().0 as i64)).collect();
        let mut by_raw_id = HashMap::<u32, Vec<AccountedRun>>::new();
        for run in self.accounted.drain(..) {
            by_raw_id.entry(run.id.raw).or_default().push(run);
        }
        for mut copy in
            copies.into_iter().filter(|copy| known.insert((copy.run.id.raw, copy.run.key().start)))
        {
            let rows = by_raw_id.entry(copy.run.id.raw).or_default();
            if let Some(place) = rows.iter().position(|run| is_the_run(copy.run.id, copy.run.started_at, run))
            {
                Supplement::of(&rows.remove(place)).add_to(&mut copy.run);
            }
            self.copies.push(copy);
        }
        self.accounted = by_raw_id.into_values().flatten().collect();
        self.index_legs();
    }

    fn index_legs(&mut self) {
        let mut places: Vec<Place> = self.places().collect();
        places.sort_by_key(|&place| (self.at(place).id(), self.at(place).started_at().0 as i64));
        let by_id = places.chunk_by(|&a, &b| self.at(a).id() == self.at(b).id());
        self.legs =
            by_id.filter(|legs| legs.len() > 1).map(|legs| (self.at(legs[0]).id(), legs.to_vec())).collect();
    }

    fn places(&self) -> impl Iterator<Item = Place> + use<> {
        let stored = (0..self.supplements.len()).map(Place::Stored);
        stored
            .chain((0..self.running.len()).map(Place::Running))
            .chain((0..self.copies.len()).map(Place::Copied))
            .chain((0..self.accounted.len()).map(Place::Accounted))
    }

    fn at(&self, place: Place) -> Entry<'_> {
        match (place, &self.stored) {
            (Place::Stored(at), Some(stored)) => {
                Entry::Stored(&stored.rows[at], self.supplements[at].as_deref(), &stored.index)
            }
            (Place::Running(at), _) => Entry::Running(&self.running[at]),
            (Place::Copied(at), _) => Entry::Copied(&self.copies[at]),
            (Place::Accounted(at) | Place::Stored(at), _) => Entry::Accounted(&self.accounted[at]),
        }
    }

    /// Returns the entries by the id that `sbatch` printed, and within that in the order that they started.
    pub fn entries(&self) -> Vec<Entry<'_>> {
        let mut entries: Vec<_> = self.places().map(|place| self.at(place)).collect();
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
            Entry::Stored(row, supplement, index) => Cow::Owned(stored_run(row, supplement, index)),
            Entry::Running(run) | Entry::Copied(RecordPart { run, .. }) => Cow::Borrowed(run),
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
        let advice = self.advise(entry, &job, Vec::new(), policy);
        (job, advice)
    }

    /// Does the same in the light of the workload's other stored runs, as the run's summary did.
    pub fn assess_with_history<'a>(&self, entry: Entry<'a>, policy: &Policy) -> (Cow<'a, Run>, Advice) {
        let job = self.job(entry);
        let is_own = matches!(entry, Entry::Stored(..))
            || self.own_scripts.as_ref().is_some_and(|scripts| scripts.is_owner_of(&job));
        let others = match &self.stored {
            Some(stored) if is_own && entry.is_finished() => recall::others_like(&job, &stored.index, policy),
            _ => Ok(Vec::new()),
        };
        let unread_history = others.as_ref().err().map(|error| error.to_string().into());
        let advice = self.advise(entry, &job, others.unwrap_or_default(), policy);
        (job, Advice { unread_history, ..advice })
    }

    fn advise(&self, entry: Entry<'_>, job: &Run, mut others: Vec<Member<Run>>, policy: &Policy) -> Advice {
        if matches!(entry, Entry::Running(_)) && !job.state.has_ended() {
            return advice::advise_so_far(job, policy);
        }
        let legs = self.legs.get(&job.id).into_iter().flatten().map(|&place| self.at(place));
        for leg in legs.filter(|leg| leg.is_leg_before(entry)).map(|leg| self.job(leg).into_owned()) {
            if !others.iter().any(|other| other.run.key() == leg.key()) {
                others.push(Member::of(leg));
            }
        }
        others.sort_by_key(|other| other.run.key().start);
        let advice = advice::advise_with(&others, job, &self.inventory, policy);
        match entry {
            Entry::Copied(RecordPart { receipt: Some(receipt), .. }) => advice.with_given(receipt),
            _ => advice,
        }
    }

    /// Returns the group of `entries`, all of which stand for the request.
    pub fn group(&self, kind: GroupKind, name: String, entries: &[Entry<'_>], policy: &Policy) -> Group {
        let edited_since = |run: &Run| {
            if kind == GroupKind::Script { self.own_scripts.as_ref()?.edited_since(run) } else { None }
        };
        let group = self.group_with(kind, name, entries, &HashSet::new(), policy, |_, mut run| {
            // The request will be pasted into the script as it is now.
            if let Some(saved) = edited_since(&run) {
                saved.script.lend_ties_to(run.to_mut());
            }
            Member::of(run)
        });
        Group { was_edited: group.latest.as_ref().and_then(edited_since).is_some(), ..group }
    }

    /// `member` may fill in more of each run before it is judged, and says whether the run stands. `other_tasks`
    /// are the indices of the array's tasks that ran, but were thinned out of `entries`.
    pub fn group_with<'a>(
        &self,
        kind: GroupKind,
        name: String,
        entries: &[Entry<'a>],
        other_tasks: &HashSet<u32>,
        policy: &Policy,
        member: impl Fn(Entry<'a>, Cow<'a, Run>) -> Member<Cow<'a, Run>>,
    ) -> Group {
        let mut states = BTreeMap::<JobState, u32>::new();
        // A task that was requeued is one task, in the state of its last run.
        let ran_again =
            |entry: &Entry<'_>| entry.state() == JobState::Requeued && self.legs.contains_key(&entry.id());
        for entry in entries.iter().filter(|entry| kind != GroupKind::Array || !ran_again(entry)) {
            let runs = states.entry(entry.state()).or_default();
            *runs = runs.saturating_add(entry.tasks());
        }
        let mut started: Vec<Entry<'a>> =
            entries.iter().copied().filter(|entry| entry.has_started()).collect();
        started.sort_by_key(|entry| entry.started_at().0 as i64);
        let at = |position: usize| {
            let entry = started[position];
            Member { stand_in: entry.stand_in(), ..member(entry, self.job(entry)) }
        };
        let members = Members { count: started.len(), at: &at };
        let latest = members.latest().map(|(_, member)| member.run.into_owned());
        let unstarted = unstarted(entries, other_tasks, latest.as_ref());
        let advice = advise_group(&members, unstarted, &self.inventory, policy);
        Group { kind, name, folder: None, program: None, was_edited: false, states, latest, advice }
    }
}

/// An array that was cancelled before it was through counts only until the workload is submitted again.
fn unstarted(entries: &[Entry<'_>], other_tasks: &HashSet<u32>, latest: Option<&Run>) -> Unstarted {
    let latest_submission = entries.iter().map(|entry| entry.id().submitted()).max();
    let is_missing = |entry: &Entry<'_>| {
        let is_task =
            entry.id().array.is_some() || matches!(entry, Entry::Accounted(run) if run.waiting_tasks > 0);
        is_task
            && !entry.has_started()
            && (!entry.state().has_ended() || Some(entry.id().submitted()) == latest_submission)
    };
    let lacks_tasks = entries.iter().any(is_missing)
        || latest.is_some_and(|latest| names_untried_tasks(latest, entries, other_tasks));
    if lacks_tasks { Unstarted::SomeTasks } else { Unstarted::None }
}

/// Accounting may have no row for a task that was cancelled while it waited, and a pilot leaves tasks out.
fn names_untried_tasks(latest: &Run, entries: &[Entry<'_>], other_tasks: &HashSet<u32>) -> bool {
    if latest.id.array.is_none() {
        return false;
    }
    let started = || entries.iter().copied().filter(|entry| entry.has_started());
    let typed = Directives::of_command_line(latest.submission.command_line.as_deref().unwrap_or_default());
    let in_script = latest.script.as_ref().and_then(|script| script.array.as_deref());
    [typed.value(OptionName::Array), in_script]
        .into_iter()
        .flatten()
        .any(|array| lacks_a_task_of(array, started(), other_tasks))
}

/// Whether `array`, the value of an `--array`, names a task that is neither among `entries` nor in `other_tasks`.
pub fn lacks_a_task_of<'a>(
    array: &str,
    entries: impl Iterator<Item = Entry<'a>>,
    other_tasks: &HashSet<u32>,
) -> bool {
    let present: HashSet<u32> = entries.filter_map(|entry| Some(entry.id().array?.1)).collect();
    array_indices(array).any(|index| !present.contains(&index) && !other_tasks.contains(&index))
}
