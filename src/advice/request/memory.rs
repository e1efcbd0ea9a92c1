//! Writes an amount of memory for each node as one of Slurm's three options.

use super::grant::granted;
use crate::advice::facts::Facts;
use crate::advice::option::NewOption;
use crate::model::{Bytes, MemoryRequest, Resource, TieKind};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Rounding {
    /// To a figure that a person would choose.
    #[default]
    Round,
    /// In steps of a few percent, so that rounding does not undo a tight margin.
    Fine,
    /// To the next MiB, for an amount that is only to be kept.
    Exact,
}

/// Returns the option that gives each node at least `amount`, or as much as the cluster allows, in a job
/// that also takes `others`. With it comes what a node then gets.
pub fn option(
    facts: &Facts<'_>,
    others: &[NewOption],
    amount: Bytes,
    rounding: Rounding,
) -> Option<(NewOption, Bytes)> {
    let spelling = spelling(facts)?;
    let with_one_byte = [others, &[spelling(Bytes(1))]].concat();
    let units =
        u32::try_from(granted(facts, &with_one_byte).sizes.memory?.0).ok().filter(|&units| units > 0)?;

    let each = amount.max(facts.limits.min_memory_per_node).split(units);
    let each = match rounding {
        Rounding::Round => round_up(each),
        Rounding::Fine => round_up_finely(each),
        Rounding::Exact => each.round_up_to(Bytes::mib(1)),
    };
    let ceiling = facts.most_memory().map(|most| Bytes::mib((most.0 >> 20) / u64::from(units)));
    let each = ceiling.map_or(each, |ceiling| each.min(ceiling));
    Some((spelling(each), each.times(units)))
}

/// Chooses the option, which is the user's own wherever that is known.
fn spelling(facts: &Facts<'_>) -> Option<fn(Bytes) -> NewOption> {
    let request = facts.request()?;
    // With --mem each step would take all of it, and steps that ran side by side would queue.
    let may_share_a_node = facts.layout.is_none_or(|layout| layout.tasks_per_node > 1)
        || facts.ties().any(|tie| tie.kind == TieKind::ConcurrentSteps);
    let is_read_by_script =
        facts.ties().any(|tie| tie.resource == Resource::Memory && tie.kind == TieKind::Arithmetic);
    Some(match request.memory {
        Some(MemoryRequest::PerGpu(_)) => NewOption::MemPerGpu,
        Some(MemoryRequest::PerCpu(_))
            if !request.default_memory || may_share_a_node || is_read_by_script =>
        {
            NewOption::MemPerCpu
        }
        // Memory for each core holds however Slurm spreads the tasks next time.
        None if facts.job.node_count() > 1 && facts.layout.is_none() => NewOption::MemPerCpu,
        _ => NewOption::Mem,
    })
}

/// Rounds up to 100 MiB, and from 2 GiB on to a whole GiB.
fn round_up(memory: Bytes) -> Bytes {
    let rounded = memory.max(Bytes(1)).round_up_to(Bytes::mib(100));
    if rounded < Bytes::gib(2) { rounded } else { memory.round_up_to(Bytes::gib(1)) }
}

fn round_up_finely(memory: Bytes) -> Bytes {
    let step = match memory.whole_mib() {
        ..2048 => 50,
        2048..16_384 => 100,
        16_384..32_768 => 512,
        _ => 1024,
    };
    memory.max(Bytes(1)).round_up_to(Bytes::mib(step))
}
