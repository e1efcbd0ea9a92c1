use super::prelude::*;
use crate::model::{Certainty, Source};

const NAME: &str = "excess-memory";
const BELOW: Threshold =
    Threshold::new(NAME, "below", Share(0.5), "Fires when the peak is under this share of the allocation");
const WASTE_BELOW: Threshold =
    Threshold::new(NAME, "waste_below", Share(0.25), "Under this share it is waste, not a tip");
pub const HEADROOM: Threshold =
    Threshold::new(NAME, "headroom", Factor(1.5), "The request is this many times the peak");
const UNCERTAIN_HEADROOM: Threshold =
    Threshold::new(NAME, "uncertain_headroom", Factor(2.0), "The same, if the true peak may be higher");
const MIN_SAVING: Threshold =
    Threshold::new(NAME, "min_saving", Mib(256.0), "A smaller saving on a node is not mentioned");

pub static RULE: Rule = Rule {
    name: NAME,
    detects: "The job's peak memory, without file cache, was a small part of what it was given.",
    why: "Memory that a job holds is closed to every other job, and a larger request waits longer for a \
        node.",
    remedy: "Use the next request. It allows 1.5 times the fullest node's peak, or twice if the peak is \
        uncertain, and leaves room for files that the job read more than once.",
    thresholds: &[BELOW, WASTE_BELOW, HEADROOM, UNCERTAIN_HEADROOM, MIN_SAVING],
    yields_to: &["out-of-memory", "memory-tight"],
    check,
};

/// A cut is proposed only if it would still be worthwhile after a slightly larger run, so that it is proposed once.
const NOISE: f64 = 1.1;

/// What a node needs for the same work, headroom included.
fn need(case: &Case<'_>) -> Option<Bytes> {
    let memory = case.memory?;
    let headroom =
        case.get(if memory.certainty == Certainty::Exact { &HEADROOM } else { &UNCERTAIN_HEADROOM });
    let largest = case
        .job
        .sampled_nodes()
        .filter_map(|(_, usage)| Some(usage.memory.value()?.peak))
        .fold(memory.peak, Ord::max);
    Some(largest.max(case.memory_for_narrow_steps()) * headroom + memory.reread_cache)
}

/// The part of its present memory that a job must not lose when its cores or GPUs are cut.
pub fn memory_to_keep(case: &Case<'_>) -> Option<Bytes> {
    let allocated = case.memory_allocated()?;
    Some(need(case).map_or(allocated, |need| need.min(allocated)))
}

fn check(case: &Case<'_>) -> Option<Verdict> {
    let memory = case.memory?;
    let request = case.request()?;
    let share = memory.share()?;
    let allocated = case.memory_allocated()?;
    let is_spread_evenly =
        case.layout.is_some() || case.job.node_count() == 1 || memory.source == Source::Accounting;
    if !case.can_cut()
        || share >= case.get(&BELOW)
        || request.default_memory
        || case.limits.whole_nodes
        || !is_spread_evenly
    {
        return None;
    }
    let need = need(case)?;
    let padded = case.memory_option(&case.plan, need * NOISE, true)?.per_node();
    if !case.is_worthwhile_cut(allocated.as_f64(), padded.as_f64())
        || allocated - padded < Bytes::mib(case.get(&MIN_SAVING) as u64)
    {
        return None;
    }
    let place = if case.job.node_count() > 1 { " on the fullest node" } else { "" };
    let advice = match memory.certainty {
        Certainty::Exact => "A smaller request starts sooner.",
        Certainty::AtLeast => "A brief peak may have gone unseen, so the request leaves extra room.",
        Certainty::Rough => "Slurm's figure can miss a brief peak, so the request leaves extra room.",
    };
    let message =
        format!("You used {} of your {} of memory{place}. {advice}", memory.peak, memory.allocated?);
    let verdict =
        Verdict::new(case.waste_if(share, &WASTE_BELOW), case.cost_of_memory(allocated - need), message);
    Some(verdict.asking(Plan { memory: Some(need), ..Plan::default() }))
}
