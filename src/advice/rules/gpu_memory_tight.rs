use super::prelude::*;

const ID: RuleId = RuleId::GpuMemoryTight;
const ABOVE: Threshold = Threshold::new(
    ID,
    "above",
    Share(0.95),
    "Fires when the peak is over this share of the GPU's usable memory",
);

pub static RULE: Rule = Rule {
    id: ID,
    detects: "A GPU's memory was nearly full.",
    why: "A slightly larger model or batch would fail with a CUDA out-of-memory error.",
    remedy: "If you plan to grow the work, move to a larger GPU or use smaller batches. TensorFlow takes \
        nearly all memory whatever it needs: set TF_FORCE_GPU_ALLOW_GROWTH=true to see the true figure.",
    thresholds: &[ABOVE],
    yields_to: &[],
    check: Check::Run(check),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let shares = case.used_gpus.iter().filter_map(|&(_, gpu)| Some((gpu.memory_share()?, gpu)));
    let (share, gpu) =
        shares.max_by(|a, b| a.0.total_cmp(&b.0)).filter(|&(share, _)| share > case.get(&ABOVE))?;
    let advice = if symptoms::has_flat_memory(gpu) {
        "TensorFlow takes it all unless TF_FORCE_GPU_ALLOW_GROWTH=true; otherwise more work needs a larger GPU."
    } else {
        "More work needs a larger GPU, or smaller batches."
    };
    Some(Verdict::new(
        Severity::Tip,
        0.0,
        format!("GPU memory was {} full. {advice}", percent(share.min(1.0))),
    ))
}
