//! Sizes a run that has yet to start, and whose input is not known. Automatic sizing and `replay` both do that.

use super::decision::Decision;
use super::facts::Facts;
use super::margin::{InProgress, Purpose};
use super::need::{Need, Needs};
use super::option::NewOption;
use super::outcome::Risk;
use super::policy::Policy;
use super::shortlist::{ALL_UP_TO, shortlist};
use super::sketch::{StandIn, Work};
use super::witness::{Company, Witness};
use crate::model::{Bytes, Inventory, Run, Seconds};

/// Each witness costs time in every forecast, and so does thinning them out.
const BETWEEN_THINNINGS: usize = 8;

/// What the runs of a workload have shown so far. It stays small however many there are.
#[derive(Default)]
pub struct Track {
    witnesses: Vec<Witness>,
    /// How many witnesses were left when they were last thinned out.
    shortlisted: usize,
}

/// What a run would be given in place of its own request. Nothing is ever raised.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Forecast {
    /// The memory option, and what a node then has.
    pub memory: Option<(NewOption, Bytes)>,
    /// The memory holds only together with an option that keeps the tasks on their nodes.
    pub needs_pinned_tasks: bool,
    pub time: Option<Seconds>,
    pub risk: Risk,
}

impl Track {
    /// Takes in a run that has ended.
    pub fn add(&mut self, run: &Run, stand_in: StandIn, inventory: &Inventory, policy: &Policy) {
        let mut facts = Facts::of(run, inventory, policy);
        facts.is_too_short = false;
        self.witnesses.push(Witness::of(&facts).standing_for(stand_in));
        if self.witnesses.len() > (self.shortlisted + BETWEEN_THINNINGS).max(ALL_UP_TO) {
            let listed = shortlist(&self.witnesses, self.witnesses.len() - 1, policy);
            self.witnesses =
                listed.iter().map(|kept| self.witnesses[kept.position].standing_for(kept.stand_in)).collect();
            self.shortlisted = self.witnesses.len();
        }
    }

    /// `job` has only its request and its allocation. Its cores and GPUs are left alone.
    pub fn foresee(
        &self,
        job: &Run,
        in_progress: InProgress,
        inventory: &Inventory,
        policy: &Policy,
    ) -> Forecast {
        if self.witnesses.len() < 2 {
            return Forecast::default();
        }
        let facts = Facts::of(job, inventory, policy);
        let purpose = Purpose::Foreseen { memory: facts.memory_allocated().unwrap_or_default() };
        let company = Company::of(&self.witnesses, Work::of(job), policy).foreseeing(purpose, in_progress);
        let needs =
            Needs { gpus: Need::default(), cores: Need::default(), ..Needs::of(&self.witnesses, &company) };
        let decision = Decision::of(&facts, &needs);

        let (now, next) = (decision.proposal.now, decision.passed.grant().sizes);
        let memory_option = decision.passed.options().iter().find(|option| option.is_memory());
        Forecast {
            memory: memory_option.cloned().zip(next.memory).filter(|_| next.memory < now.memory),
            needs_pinned_tasks: decision
                .passed
                .options()
                .iter()
                .any(|option| matches!(option, NewOption::TasksPerNode(_))),
            time: next.time.filter(|_| next.time < now.time),
            risk: decision.risk(),
        }
    }
}
