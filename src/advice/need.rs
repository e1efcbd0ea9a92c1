//! What a piece of work needs, going by all its runs. It is absolute: no request comes into it.

use super::evidence::{Enough, Proof, heap};
use super::outcome::Doubt;
use super::sizes::Sizes;
use super::witness::{Company, Weight, Witness};
use crate::model::{Bytes, Resource, Seconds};

/// Each part is in the unit that [`Evidence`](super::evidence::Evidence) has for it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Needs {
    pub gpus: Need<u32>,
    pub cores: Need<u32>,
    pub memory: Need<Bytes>,
    pub time: Need<Seconds>,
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
        let mut needs = Self::default();
        let heap_share = witnesses.iter().filter_map(|witness| witness.evidence.heap_share).reduce(f32::min);
        for (position, witness) in witnesses.iter().enumerate() {
            let standing = company.standing(position, witness);
            let mut evidence = witness.evidence;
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
            needs.gpus.add(evidence.gpus, standing.weight(Resource::Gpus));
            needs.cores.add(evidence.cores, standing.weight(Resource::Cores));
            needs.memory.add(evidence.memory, standing.weight(Resource::Memory));
            needs.time.add(evidence.time, standing.weight(Resource::Time));
        }
        needs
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

impl<T: Copy + PartialOrd> Need<T> {
    fn add(&mut self, proof: Proof<T>, weight: Weight) {
        let at_most_had = |amount: T| proof.had.map_or(amount, |had| smaller(amount, had));
        self.seen = larger(self.seen, proof.seen);
        self.had_and_needed =
            larger(self.had_and_needed, proof.enough.map(|enough| at_most_had(enough.amount)).or(proof.seen));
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
            let known = self.shortage.unwrap_or(Shortage { too_little: proof.had, instead });
            self.shortage = Some(Shortage {
                too_little: larger(known.too_little, proof.had),
                instead: larger(known.instead, instead),
            });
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
        self.shortage
            .filter(|shortage| shortage.too_little.is_none_or(|had| had >= now))
            .map(|shortage| shortage.instead)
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
