//! A run in a few plain numbers: enough to tell whether it matters to a request, and small enough for an index.

use std::hash::{DefaultHasher, Hash, Hasher};

use bytemuck::{Pod, Zeroable};

use super::evidence::{Evidence, Proof};
use super::facts::Facts;
use super::outcome::Doubt;
use super::policy::Policy;
use super::sizes::Sizes;
use super::symptoms;
use crate::model::{Bytes, Inventory, JobState, Resource, Run, ScriptFacts};
use crate::slurm::directives::Directives;

/// What tells one piece of work from another, as hashes. All of it is known before the run starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Work {
    /// This covers the job's name and comment, its arguments, what it exports and its place in an array.
    pub(super) input: u64,
    /// This covers the script's body. It is zero where that is not known.
    body: u32,
    /// This is the body too, but zero for a script that a program writes anew for each input.
    version: u32,
    /// This covers the nodes, cores and GPUs, which decide how long a run takes and how its memory is spread.
    size: u64,
}

#[derive(Clone, Copy, Debug, Pod, Zeroable)]
#[repr(C)]
pub struct Sketch {
    pub work: Work,
    /// These two are in the order of [`Resource::ALL`]. An unknown size is not a number.
    had: [f32; 4],
    /// The least that the run lets a request have, even once a later run has settled what it lacked.
    floors: [f32; 4],
    pub(super) peak: f32,
    pub(super) elapsed: f32,
    /// See [`StandIn::runs`].
    pub runs: u32,
    ending: u16,
    traits: u16,
}

/// What a run on a shortlist keeps of the runs that were left out.
#[derive(Clone, Copy, Debug)]
pub struct StandIn {
    /// How many runs it stands for: itself, and smaller ones like it.
    pub runs: u32,
    /// All the runs together showed that no cut did it harm, whatever the few that are left suggest.
    pub is_unharmed: bool,
}

impl StandIn {
    pub const ITSELF: Self = Self { runs: 1, is_unharmed: false };
}

/// How a run went, as far as that can be the fault of its request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Worked,
    Failed,
    OutOfMemory,
    TimedOut,
    Thrashed,
    Other,
}

const ENDINGS: [Ending; 5] =
    [Ending::Worked, Ending::Failed, Ending::OutOfMemory, Ending::TimedOut, Ending::Thrashed];
const HAS_NO_DOUBT: u16 = 1;
const IS_RESTART: u16 = 2;
const WAS_CUT_SHORT: u16 = 4;
const IS_UNHARMED: u16 = 8;
const KEEPS_ALL: u16 = 16;
const WAS_STOPPED_STEADY: u16 = 32;

pub fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Work {
    pub fn of(job: &Run) -> Self {
        let submission = &job.submission;
        let wrapped = submission.command_line.as_deref().filter(|line| line.contains("--wrap"));
        let wrapped = wrapped.and_then(|line| line.get(Directives::of_command_line(line).wrap_start?..));
        let arguments = submission.arguments.as_deref().unwrap_or_default();
        let words = submission.command_line.as_deref().unwrap_or_default();
        let exported = words
            .split_once(" --export")
            .and_then(|(_, rest)| rest.trim_start_matches([' ', '=']).split(' ').next());
        let task = job.id.array.map(|(_, index)| index);
        let body = job.script.as_ref().and_then(ScriptFacts::known_body).map_or(0, Self::body_number);
        Self {
            input: hash((&submission.name, &submission.comment, arguments, exported, wrapped, task)),
            body,
            version: if body != 0 && submission.has_own_script() { body } else { 0 },
            size: hash((job.node_count(), job.allocation.cpus, job.allocation.gpus)),
        }
    }

    pub fn input(self) -> u64 {
        self.input
    }

    fn body_number(body_hash: &str) -> u32 {
        (hash(body_hash) as u32).max(1)
    }

    /// Whether it is known to have run another body than that of `script`.
    pub fn has_other_body_than(self, script: &ScriptFacts) -> bool {
        script.known_body().is_some_and(|body| !agree(self.body, Self::body_number(body)))
    }

    /// Returns what the same work always has in common, if its body is known.
    pub(super) fn identity(self) -> Option<(u64, u32)> {
        (self.body != 0).then_some((self.input, self.body))
    }

    pub(super) fn is_same_as(self, other: Self) -> bool {
        self.identity().is_some() && self.identity() == other.identity()
    }

    /// Whether it ran on the same size, and is not known to have run another body.
    pub(super) fn is_like(self, other: Self) -> bool {
        self.size == other.size && agree(self.body, other.body)
    }

    /// Whether the two differ in nothing but their input, so that one tells how large the other may be.
    pub(super) fn is_comparable_to(self, other: Self) -> bool {
        self.size == other.size && agree(self.version, other.version)
    }
}

fn agree(ours: u32, theirs: u32) -> bool {
    ours == theirs || ours == 0 || theirs == 0
}

impl Sketch {
    /// A sketch only ranks runs, so it is drawn by the default policy and holds under any other.
    pub fn of_run(run: &Run, default_policy: &Policy) -> Self {
        let inventory = Inventory::default();
        let mut facts = Facts::of(run, &inventory, default_policy);
        facts.is_too_short = false;
        Self::of(&facts, &Evidence::of(&facts))
    }

    pub(super) fn of(facts: &Facts<'_>, evidence: &Evidence) -> Self {
        let job = facts.job;
        let is_restart = job.restarts > Some(0);
        let was_cut_short = matches!(evidence.doubt, Some(Doubt::OutOfMemory | Doubt::Stopped));
        let has_gaps = matches!(
            evidence.doubt,
            Some(Doubt::PartlyWatched | Doubt::RowsMissing | Doubt::Resized | Doubt::LengthUnknown)
        );
        let floors = [
            floor(evidence.gpus, was_cut_short, f64::from),
            floor(evidence.cores, was_cut_short, f64::from),
            floor(evidence.memory, was_cut_short, Bytes::as_f64),
            floor(evidence.time, was_cut_short, |time| time.0),
        ];
        let traits = [
            (evidence.doubt.is_none(), HAS_NO_DOUBT),
            (is_restart, IS_RESTART),
            (was_cut_short, WAS_CUT_SHORT),
            (has_gaps || is_restart || evidence.doubt == Some(Doubt::OutOfMemory), KEEPS_ALL),
            (
                evidence.stop.is_some_and(|stop| stop.counts_if_repeated || stop.counts_alone),
                WAS_STOPPED_STEADY,
            ),
        ];
        let had = Sizes::of(facts);
        Self {
            work: Work::of(job),
            had: Resource::ALL.map(|resource| had.number(resource).map_or(f32::NAN, |size| size as f32)),
            floors,
            peak: evidence.memory.seen.unwrap_or_default().as_f64() as f32,
            elapsed: job.elapsed.0 as f32,
            runs: 1,
            ending: Ending::of(facts) as u16,
            traits: traits.into_iter().map(|(has, bit)| u16::from(has) * bit).sum(),
        }
    }

    pub fn standing_for(self, others: StandIn) -> Self {
        Self {
            runs: others.runs,
            traits: self.traits | (u16::from(others.is_unharmed) * IS_UNHARMED),
            ..self
        }
    }

    pub fn stand_in(&self) -> StandIn {
        StandIn { runs: self.runs, is_unharmed: self.traits & IS_UNHARMED != 0 }
    }

    pub(super) fn had(&self, resource: Resource) -> f32 {
        self.had[resource as usize]
    }

    pub(super) fn floor(&self, resource: Resource) -> f32 {
        self.floors[resource as usize]
    }

    pub(super) fn ending(&self) -> Ending {
        ENDINGS.get(usize::from(self.ending)).copied().unwrap_or(Ending::Other)
    }

    pub(super) fn has_no_doubt(&self) -> bool {
        self.traits & HAS_NO_DOUBT != 0
    }

    /// Whether it was killed for memory, or stopped from outside.
    pub(super) fn was_cut_short(&self) -> bool {
        self.traits & WAS_CUT_SHORT != 0
    }

    /// Whether the work may need all that the run had, unless another run shows otherwise.
    pub(super) fn keeps_all(&self) -> bool {
        self.traits & KEEPS_ALL != 0
    }

    /// Whether it was stopped after so long that it may show what its work needs.
    pub(super) fn was_stopped_steady(&self) -> bool {
        self.traits & WAS_STOPPED_STEADY != 0
    }

    pub(super) fn is_restart(&self) -> bool {
        self.traits & IS_RESTART != 0
    }
}

impl AsRef<Self> for Sketch {
    fn as_ref(&self) -> &Self {
        self
    }
}

fn floor<T: Copy>(proof: Proof<T>, was_cut_short: bool, number: fn(T) -> f64) -> f32 {
    let enough = proof.enough.map(|enough| enough.amount).or(proof.had);
    let floors =
        [proof.seen, enough, proof.must_keep.map(|(kept, _)| kept), proof.instead.filter(|_| !was_cut_short)];
    floors.into_iter().flatten().map(number).fold(0.0, f64::max) as f32
}

impl Ending {
    fn of(facts: &Facts<'_>) -> Self {
        let job = facts.job;
        if facts.is_session || job.resized {
            return Self::Other;
        }
        if symptoms::ran_out_of_memory(facts) {
            // Automatic sizing reckons with such kills, and mends them itself.
            return if job.was_cut_automatically() { Self::Other } else { Self::OutOfMemory };
        }
        match job.state {
            JobState::Timeout => Self::TimedOut,
            JobState::Failed => Self::Failed,
            JobState::Completed if job.shows_crash || symptoms::has_failed_step(job) => Self::Failed,
            JobState::Completed if symptoms::thrashed(facts).is_some() => Self::Thrashed,
            JobState::Completed if job.restarts.is_none_or(|restarts| restarts == 0) => Self::Worked,
            _ => Self::Other,
        }
    }
}
