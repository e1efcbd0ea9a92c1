use super::prelude::*;

const ID: RuleId = RuleId::GpuWaiting;
const BELOW: Threshold =
    Threshold::new(ID, "below", Share(0.3), "Fires when the used GPUs were less busy than this");
const WASTE_BELOW: Threshold =
    Threshold::new(ID, "waste_below", Share(0.1), "Under this it is waste, not a tip");
const LOADED: Threshold =
    Threshold::new(ID, "loaded", Share(0.3), "From this share of GPU memory on, a model counts as loaded");

pub static RULE: Rule = Rule {
    id: ID,
    detects: "The job's GPUs were in use but mostly idle, and its cores were not the bottleneck.",
    why: "The job is charged for the GPU the whole time, and others queue for it.",
    remedy: "With a model loaded, find what it waits for: a person, requests, or the network. With little in \
        GPU memory, look at the input pipeline and try larger batches.",
    thresholds: &[BELOW, WASTE_BELOW, LOADED],
    yields_to: &[RuleId::GpuIdlePhase, RuleId::IoBound, RuleId::GpuStarved],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let busy = case.gpu_utilization().filter(|&busy| busy < case.get(&BELOW))?;
    let subject = if case.used_gpus.len() == 1 { "The GPU was" } else { "The GPUs were" };
    let cause = match case.used_gpus.iter().filter_map(|(_, gpu)| gpu.memory_share()).reduce(f64::max) {
        Some(share) if share >= case.get(&LOADED) => {
            "A model was loaded but mostly waited: for input, for requests, or for you."
        }
        Some(_) => "With so little in GPU memory, look at the input pipeline and try larger batches.",
        None => "Find out what the program waits for.",
    };
    let message = format!("{subject} only {} busy. {cause}", percent(busy));
    Some(Verdict::new(case.waste_if(busy, &WASTE_BELOW), case.cost_of_idle_gpus(1.0 - busy), message))
}
