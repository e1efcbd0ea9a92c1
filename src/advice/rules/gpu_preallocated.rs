use super::prelude::*;

const ID: RuleId = RuleId::GpuPreallocated;
const TOLERANCE: Threshold =
    Threshold::new(ID, "tolerance", Share(0.015), "How far above the framework's share the peak may be");

pub static RULE: Rule = Rule {
    id: ID,
    detects: "GPU memory stayed flat at the share that a framework takes by default: 75% for JAX, 90 or 92% \
        for vLLM.",
    why: "The figure then says nothing about what the job needs, so nobody can tell whether a smaller GPU \
        would do.",
    remedy: "Run it once without preallocation: XLA_PYTHON_CLIENT_PREALLOCATE=false for JAX, or a lower \
        --gpu-memory-utilization for vLLM.",
    thresholds: &[TOLERANCE],
    yields_to: &[RuleId::GpuMemoryTight],
    check: Check::Run(check),
};

/// The lowest and highest default share, the framework, and how to find the true need.
const DEFAULTS: [(f64, f64, &str, &str); 2] = [
    (0.75, 0.75, "JAX", "set XLA_PYTHON_CLIENT_PREALLOCATE=false"),
    (0.90, 0.92, "vLLM", "lower --gpu-memory-utilization"),
];
/// Frameworks take their share of the free memory, which is a little less than the total.
const RESERVED: f64 = 0.012;

fn check(case: &Case<'_>) -> Option<Verdict> {
    case.used_gpus.iter().filter(|(_, gpu)| symptoms::has_flat_memory(gpu)).find_map(|(_, gpu)| {
        let share = gpu.memory_peak.value()?.share_of(gpu.identity.memory_total?)?;
        let (.., framework, remedy) = DEFAULTS
            .iter()
            .find(|(low, high, ..)| (low - RESERVED..=high + case.get(&TOLERANCE)).contains(&share))?;
        let message = format!(
            "GPU memory sat at {}, which {framework} takes by default. To see what the job needs, {remedy}.",
            percent(share)
        );
        Some(Verdict::new(Severity::Tip, 0.0, message))
    })
}
