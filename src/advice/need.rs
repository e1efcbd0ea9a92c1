//! What a piece of work needs, going by all its runs. It is absolute: no request comes into it.

use super::evidence::{Enough, Evidence, Proof, heap, time};
use super::harm::{self, Harm};
use super::margin::{Margins, Purpose};
use super::outcome::Doubt;
use super::policy::Policy;
use super::sizes::Sizes;
use super::sketch::Ending;
use super::witness::{Company, Weight, Witness};
use crate::model::{Bytes, JobId, Resource, Seconds};

/// Each part is in the unit that [`Evidence`](super::evidence::Evidence) has for it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    pub gpus: Need<u32>,
    pub cores: Need<u32>,
    pub memory: Need<Bytes>,
    pub time: Need<Seconds>,
    pub margins: Margins,
    /// The mean length of the last two runs that completed, which is what a scheduler plans best with.
    pub usual_time: Option<Seconds>,
    /// The latest harm that the request is to mend.
    pub harm: Option<HarmDone>,
}

/// A run that went badly with less, and the run of the same work that went well with more.
#[derive(Clone, Copy, Debug)]
pub struct HarmDone {
    pub harmed: JobId,
    pub worked: JobId,
    pub ending: Ending,
    /// How many times as long the harmed run took.
    pub slowdown: f64,
    /// These two have only the resources that are blamed.
    pub harmed_with: Sizes,
    pub worked_with: Sizes,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Need<T> {
    /// The most that any run was seen to use.
    pub seen: Option<T>,
    /// What would do for all that every run was seen to do.
    pub enough: Option<Enough<T>>,
    /// The most that some run both had and needed.
    pub had_and_needed: Option<T>,
    /// Some run may depend on this much, for a reason that its figures do not show.
    pub must_keep: Option<(T, Doubt)>,
    pub shortage: Option<Shortage<T>>,
    /// A cut did harm, and this is what worked before it.
    restored: Option<Shortage<T>>,
    /// Some run shows all that the work needs.
    is_proven: bool,
    /// Why the latest run that proves nothing does not.
    doubt: Option<Doubt>,
    /// Why nothing may be cut, whatever other runs prove.
    veto: Option<Doubt>,
}

#[derive(Clone, Copy, Debug)]
pub struct Shortage<T> {
    pub too_little: Option<T>,
    pub instead: T,
}

pub fn larger<T: PartialOrd>(a: T, b: T) -> T {
    if b > a { b } else { a }
}

pub fn smaller<T: PartialOrd>(a: T, b: T) -> T {
    if b < a { b } else { a }
}

impl Needs {
    /// `witnesses` are those that `company` was made of.
    pub fn of(witnesses: &[Witness], company: &Company<'_>) -> Self {
        let policy = company.policy;
        let margins = margins_of(witnesses, company);
        let mut needs = Self { margins, usual_time: usual_time(witnesses, company), ..Self::default() };
        let with_margins = margins_applied(&margins, policy);
        let harms = harm::find(witnesses, policy);
        let heap_share = witnesses.iter().filter_map(|witness| witness.evidence.heap_share).reduce(f32::min);
        for (position, witness) in witnesses.iter().enumerate() {
            let standing = company.standing(position, witness);
            let mut evidence = with_margins(witness);
            if let Ok(found) = harms.binary_search_by_key(&position, |harm| harm.harmed) {
                needs.mend(&harms[found], witnesses, &mut evidence);
            }
            if standing.memory_is_settled {
                evidence.memory.instead = None;
            }
            if standing.time_is_settled {
                evidence.time.instead = None;
            }
            if standing.has_settled_gpus {
                evidence.gpus.must_keep = None;
            }
            // A run whose programs were not seen had the same heap as those whose programs were.
            if let (Some(share), Some(seen), false) =
                (heap_share, evidence.memory.seen, evidence.has_programs)
            {
                let amount = heap::limit_for(seen, share);
                needs.memory.keep_at_least(
                    evidence.memory.had.map_or(amount, |had| had.min(amount)),
                    Doubt::HeapOfLimit,
                );
            }
            let may_raise = witness.may_raise;
            needs.gpus.add(evidence.gpus, standing.weight(Resource::Gpus), may_raise);
            needs.cores.add(evidence.cores, standing.weight(Resource::Cores), may_raise);
            needs.memory.add(evidence.memory, standing.weight(Resource::Memory), may_raise);
            needs.time.add(evidence.time, standing.weight(Resource::Time), may_raise);
        }
        needs.memory.veto = needs.memory.objection().or(margins.memory_doubt());
        needs.time.veto = needs.time.objection().or(margins.time_doubt());
        needs
    }

    /// Brings back what worked, in place of any guess at what the harmed run, whose `evidence` this is, lacked.
    fn mend(&mut self, harm: &Harm, witnesses: &[Witness], evidence: &mut Evidence) {
        let (harmed, worked) = (&witnesses[harm.harmed], &witnesses[harm.worked]);
        let blamed_sizes = |witness: &Witness| {
            let mut sizes = witness.evidence.had();
            Resource::ALL
                .into_iter()
                .filter(|&resource| !harm.blames(resource))
                .for_each(|other| sizes.clear(other));
            sizes
        };
        let before = blamed_sizes(worked);
        let doubt = (!harm.is_explained).then_some(Doubt::CutDidHarm(harmed.id));
        self.gpus.restore(&mut evidence.gpus, before.gpus, doubt, harmed.may_raise);
        self.cores.restore(&mut evidence.cores, before.cores, doubt, harmed.may_raise);
        self.memory.restore(&mut evidence.memory, before.memory, doubt, harmed.may_raise);
        self.time.restore(&mut evidence.time, before.time, doubt, harmed.may_raise);
        if harmed.may_raise {
            self.harm = Some(HarmDone {
                harmed: harmed.id,
                worked: worked.id,
                ending: harm.ending,
                slowdown: harmed.elapsed.0 / worked.elapsed.0.max(1.0),
                harmed_with: blamed_sizes(harmed),
                worked_with: before,
            });
        }
    }

    /// Returns the sizes that go back to what worked, for a job that has `now`.
    pub fn restored(&self, now: Sizes) -> Sizes {
        Sizes {
            gpus: now.gpus.and_then(|now| self.gpus.restored_at(now)),
            cores: now.cores.and_then(|now| self.cores.restored_at(now)),
            memory: now.memory.and_then(|now| self.memory.restored_at(now)),
            time: now.time.and_then(|now| self.time.restored_at(now)),
        }
    }

    /// Rules out each cut that `other` does.
    pub fn share_objections_of(&mut self, other: &Self) {
        self.gpus.veto = other.gpus.objection().or(self.gpus.veto);
        self.cores.veto = other.cores.objection().or(self.cores.veto);
        self.memory.veto = other.memory.objection().or(self.memory.veto);
        self.time.veto = other.time.objection().or(self.time.veto);
    }

    /// Returns the least that a job which has `now` may be left with.
    pub fn floors(&self, now: Sizes) -> Sizes {
        Sizes {
            gpus: now.gpus.map(|now| self.gpus.floor(now)),
            cores: now.cores.map(|now| self.cores.floor(now)),
            memory: now.memory.map(|now| self.memory.floor(now)),
            time: now.time.map(|now| self.time.floor(now)),
        }
    }

    /// Whether some run shows all that the work needs of its memory or its cores.
    pub fn is_proven(&self) -> bool {
        self.memory.objection().is_none() || self.cores.objection().is_none()
    }

    /// Rules out every cut.
    pub fn veto(&mut self, doubt: Doubt) {
        for veto in [&mut self.gpus.veto, &mut self.cores.veto, &mut self.memory.veto, &mut self.time.veto] {
            *veto = Some(doubt);
        }
    }
}

fn margins_of(witnesses: &[Witness], company: &Company<'_>) -> Margins {
    let mut margins =
        Margins { purpose: company.purpose, in_progress: company.in_progress, ..Margins::default() };
    for witness in witnesses.iter().filter(|witness| company.is_in_sample(witness)) {
        if let (Some(peak), Some(_)) = (witness.evidence.memory.seen, witness.evidence.memory_use) {
            margins.memory.add(peak.as_f64(), witness.sketch.runs);
        }
        if !witness.sketch.is_restart() {
            margins.time.add(witness.elapsed.0, witness.sketch.runs);
        }
    }
    margins
}

fn usual_time(witnesses: &[Witness], company: &Company<'_>) -> Option<Seconds> {
    let mut lengths =
        witnesses.iter().rev().filter(|witness| company.is_in_sample(witness)).map(|witness| witness.elapsed);
    let last = lengths.next()?;
    Some((last + lengths.next().unwrap_or(last)) / 2.0)
}

/// Returns a function that gives a run's evidence the room that all the runs together have earned.
fn margins_applied<'a>(margins: &'a Margins, policy: &'a Policy) -> impl Fn(&Witness) -> Evidence + 'a {
    let room = margins.memory_room(policy);
    let time_headroom = margins.time_headroom(policy);
    // A foreseen request is worked out for each run, so there is no second cut to avoid.
    let is_pasted = margins.purpose == Purpose::Pasted;
    move |witness| {
        let mut evidence = witness.evidence;
        if let Some(used) = evidence.memory_use {
            let enough = used.enough(room, policy);
            evidence.memory.enough = Some(if is_pasted { enough } else { Enough::exactly(enough.amount) });
            if used.was_only_tight && margins.is_memory_tight() {
                evidence.memory.instead = evidence.memory.instead.and(Some(enough.amount));
            }
        }
        if evidence.time.enough.is_some() {
            evidence.time.enough = Some(if is_pasted {
                time::with_headroom(witness.elapsed, time_headroom, policy)
            } else {
                Enough::exactly(time::limit_for(witness.elapsed, time_headroom, policy))
            });
        }
        evidence
    }
}

impl<T: Copy + PartialOrd> Shortage<T> {
    fn covering(self, other: Option<Self>) -> Self {
        let other = other.unwrap_or(self);
        Self {
            too_little: larger(self.too_little, other.too_little),
            instead: larger(self.instead, other.instead),
        }
    }

    fn instead_of(self, now: T) -> Option<T> {
        self.too_little.is_none_or(|had| had >= now).then_some(self.instead)
    }
}

impl<T: Copy + PartialOrd> Need<T> {
    fn add(&mut self, proof: Proof<T>, weight: Weight, may_raise: bool) {
        let at_most_had = |amount: T| proof.had.map_or(amount, |had| smaller(amount, had));
        self.seen = larger(self.seen, proof.seen);
        if may_raise {
            let needed = proof.enough.map(|enough| at_most_had(enough.amount)).or(proof.seen);
            self.had_and_needed = larger(self.had_and_needed, needed);
        }
        if let Some(seen) = proof.seen {
            self.cover(Enough::exactly(seen));
        }
        match (proof.enough, weight) {
            (Some(enough), Weight::Whole) => {
                self.cover(enough);
                self.is_proven = true;
            }
            (Some(enough), _) => self.cover(Enough {
                amount: at_most_had(enough.amount),
                with_noise: at_most_had(enough.with_noise),
            }),
            (None, Weight::Whole) => self.keep(proof.had, Doubt::NotMeasured),
            (None, _) => {}
        }
        match weight {
            Weight::Whole => {}
            Weight::Floor(doubt) => self.doubt = Some(doubt),
            Weight::Keeps(doubt) => self.keep(proof.had, doubt),
        }
        if let Some((amount, doubt)) = proof.must_keep {
            self.keep_at_least(amount, doubt);
        }
        if let Some(instead) = proof.instead {
            self.cover(Enough::exactly(instead));
            if may_raise {
                self.shortage = Some(Shortage { too_little: proof.had, instead }.covering(self.shortage));
            }
        }
    }

    /// `harmed` is the proof of a run that went badly with less than `worked`, if this resource is blamed.
    fn restore(&mut self, harmed: &mut Proof<T>, worked: Option<T>, doubt: Option<Doubt>, may_raise: bool) {
        let Some(worked) = worked else { return };
        harmed.instead = None;
        if let Some(doubt) = doubt {
            self.keep_at_least(worked, doubt);
        }
        if may_raise {
            self.restored =
                Some(Shortage { too_little: harmed.had, instead: worked }.covering(self.restored));
        }
    }

    fn cover(&mut self, more: Enough<T>) {
        let known = self.enough.unwrap_or(more);
        self.enough = Some(Enough {
            amount: larger(known.amount, more.amount),
            with_noise: larger(known.with_noise, more.with_noise),
        });
    }

    /// Keeps what a run had. If even that is unknown, nothing can be cut.
    fn keep(&mut self, had: Option<T>, doubt: Doubt) {
        self.doubt = Some(doubt);
        match had {
            Some(had) => self.keep_at_least(had, doubt),
            None => self.veto = Some(doubt),
        }
    }

    fn keep_at_least(&mut self, amount: T, doubt: Doubt) {
        if self.must_keep.is_none_or(|(kept, _)| amount > kept) {
            self.must_keep = Some((amount, doubt));
        }
    }

    /// Makes this the need of a part of the work, which was seen to use less. Any objection to a cut stands.
    pub fn narrow_to(&mut self, seen: T, enough: Enough<T>) {
        self.seen = Some(seen);
        self.enough = Some(enough);
        self.had_and_needed = Some(seen);
        self.shortage = None;
    }

    /// Returns what to try instead, if some run found `now` or more too little.
    pub fn shortage_at(&self, now: T) -> Option<T> {
        larger(self.shortage.and_then(|shortage| shortage.instead_of(now)), self.restored_at(now))
    }

    /// Returns what worked before a cut to `now` did harm.
    pub fn restored_at(&self, now: T) -> Option<T> {
        self.restored?.instead_of(now)
    }

    /// Returns why the runs justify no cut at all.
    pub fn objection(&self) -> Option<Doubt> {
        if self.is_proven { self.veto } else { self.veto.or(self.doubt).or(Some(Doubt::NotMeasured)) }
    }

    /// Returns the least that a job which has `now` may be left with.
    pub fn floor(&self, now: T) -> T {
        let least = larger(self.enough.map(|enough| enough.amount), self.must_keep.map(|(amount, _)| amount));
        match least {
            Some(least) if self.objection().is_none() => smaller(least, now),
            _ => now,
        }
    }
}
