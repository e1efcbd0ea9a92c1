use super::prelude::*;
use crate::advice::threshold::memory::{BELOW, HEADROOM, MIN_SAVING, UNCERTAIN_HEADROOM};
use crate::model::Certainty;

const ID: RuleId = RuleId::ExcessMemory;
const WASTE_BELOW: Threshold =
    Threshold::new(ID, "waste_below", Share(0.25), "Under this share it is waste, not a tip");

pub static RULE: Rule = Rule {
    id: ID,
    detects: "The job's peak memory, without file cache, was a small part of what it was given.",
    why: "Memory that a job holds is closed to every other job, and a larger request waits longer for a \
        node.",
    remedy: "Use the next request. It allows 1.5 times the fullest node's peak, or twice if the peak is \
        uncertain, and leaves room for files that the job mapped or read more than once. Many runs earn less room.",
    thresholds: &[BELOW, WASTE_BELOW, HEADROOM, UNCERTAIN_HEADROOM, MIN_SAVING],
    yields_to: &[RuleId::OutOfMemory, RuleId::MemoryThrashing, RuleId::MemoryTight],
    check: Check::Both(check, check_group),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    if !case.proposal.wishes_cut(Resource::Memory) {
        return None;
    }
    let memory = case.memory?;
    let excess = case.proposal.now.memory? - case.proposal.wish.memory?;
    let place = if case.job.node_count() > 1 { " on the fullest node" } else { "" };
    let advice = match memory.certainty {
        Certainty::Exact => "",
        Certainty::AtLeast => " A brief peak may have gone unseen, so the request leaves extra room.",
        Certainty::Rough => " Slurm's figure can miss a brief peak, so the request leaves extra room.",
    };
    let message = format!(
        "You used {} of your {} of memory{place}.{advice}{}",
        memory.peak,
        memory.allocated?,
        culprits::peak_sentence(case)
    );
    Some(Verdict::new(case.waste_if(memory.share()?, &WASTE_BELOW), case.cost_of_memory(excess), message))
}

fn check_group(case: &GroupCase<'_>) -> Option<Verdict> {
    if !case.proposal.wishes_cut(Resource::Memory) {
        return None;
    }
    let had = case.proposal.now.memory?;
    let most = Bytes(case.memory?.most as u64);
    let severity =
        if most.share_of(had)? < case.latest.get(&WASTE_BELOW) { Severity::Waste } else { Severity::Tip };
    Some(Verdict::new(severity, 0.0, format!("No run used more than {most} of its {had} of memory.")))
}
