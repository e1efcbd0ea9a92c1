//! One request that covers every task of an array, or every run of a script.

use std::borrow::Borrow;
use std::collections::BTreeMap;

use super::next_request::{self, Plan, round_time};
use super::rules::{excess_memory, excess_time, short_tasks};
use super::{Advice, Basis, Case, Finding, Policy, Severity};
use crate::model::{Bytes, Inventory, JobId, JobState, Run, Seconds, Spread};
use crate::words::count;

/// This many runs are evidence even if each is short.
const MANY: usize = 10;
/// At most this share of the runs are "a few", and they stand out if they need this many times what the rest do.
const FEW: f64 = 0.25;
const OUTLIER: f64 = 2.0;

/// What one run used.
#[derive(Clone, Copy, Debug)]
pub struct Figures {
    pub seconds: Option<f64>,
    pub cores: Option<f64>,
    /// The peak on a node, in bytes.
    pub memory: Option<f64>,
    pub gpu_utilization: Option<f64>,
}

pub type Figure = fn(&Figures) -> Option<f64>;

impl Figures {
    pub const SECONDS: Figure = |run| run.seconds;
    pub const CORES: Figure = |run| run.cores;
    pub const MEMORY: Figure = |run| run.memory;
    pub const GPU_UTILIZATION: Figure = |run| run.gpu_utilization;
}

/// The whole next request, changed or not, for tools that want every figure.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Shape {
    pub cpus_per_task: Option<u32>,
    pub memory_per_node: Option<Bytes>,
    pub time: Option<Seconds>,
    pub gpus: Option<u32>,
}

/// Part of an array, with a request of its own.
#[derive(Clone, Debug, PartialEq)]
pub struct Split {
    pub indices: Vec<u32>,
    pub next_request: Vec<String>,
}

#[derive(Clone, Debug, Default)]
pub struct GroupAdvice {
    /// The request is relative to the latest run's.
    pub advice: Advice,
    pub shape: Shape,
    /// Of each of the [`Figures`].
    pub elapsed: Option<Spread>,
    pub cores: Option<Spread>,
    pub memory: Option<Spread>,
    pub gpu_utilization: Option<Spread>,
    pub figures: Vec<Figures>,
    /// The few runs that drive the whole request, and in what.
    pub outliers: Vec<(JobId, &'static str)>,
    pub failed: Vec<(JobId, JobState)>,
    /// For an array with outliers: the rest, then the outliers.
    pub split: Option<[Split; 2]>,
}

/// What one run asks of the group's request. `None` is no opinion.
struct Vote {
    id: JobId,
    demand: Plan,
    is_evidence: bool,
    figures: Figures,
    hours: f64,
}

/// `runs` have ended, and are in the order that they started. They may be made one at a time, to keep a large group small.
pub fn advise_group<R: Borrow<Run>>(
    runs: impl DoubleEndedIterator<Item = R> + ExactSizeIterator + Clone,
    inventory: &Inventory,
    policy: &Policy,
) -> GroupAdvice {
    let (total, Some(latest)) = (runs.len(), runs.clone().next_back()) else { return GroupAdvice::default() };
    let latest = Case::new(latest.borrow(), inventory, policy, total >= MANY);
    let completed = runs.clone().enumerate().rfind(|(_, run)| run.borrow().state == JobState::Completed);
    let last_completed = completed.map(|(position, run)| (position, run.borrow().id));

    let mut votes = Vec::new();
    let mut failed = Vec::new();
    let mut found = BTreeMap::<String, (usize, Finding)>::new();
    for (index, run) in runs.enumerate() {
        let run = run.borrow();
        let mut case = Case::new(run, inventory, policy, total >= MANY);
        let findings = case.judge();
        if run.state != JobState::Completed {
            failed.push((run.id, run.state));
        }
        // A later submission that completed shows what a failed one needed.
        let is_superseded = case.basis == Basis::Unfinished
            && last_completed.is_some_and(|(position, id)| {
                position > index && (id.submitted() != run.id.submitted() || id == run.id)
            });
        votes.push(vote(&case, is_superseded));
        for finding in findings.into_iter().filter(|_| !is_superseded) {
            let runs = found.get(&finding.rule).map_or(0, |(runs, _)| *runs);
            found.insert(finding.rule.clone(), (runs + 1, finding));
        }
    }

    let plan = cover(&latest, &votes.iter());
    let spread = |figure: Figure| Spread::of(votes.iter().filter_map(|vote| figure(&vote.figures)));
    let mut findings = group_findings(found, total, &plan, &latest, &votes);
    findings.extend(short_tasks::check_group(latest.job, total, spread(Figures::SECONDS), policy));
    let mut advice = next_request::advice(&latest, &plan, findings);
    let scale = votes.iter().map(|vote| vote.hours).sum::<f64>() / latest.job.elapsed.hours();
    for freed in [&mut advice.freed_gpu_hours, &mut advice.freed_core_hours] {
        *freed = Some(*freed * scale).filter(|hours| hours.is_finite()).unwrap_or(0.0);
    }
    advice.basis = if votes.iter().any(|vote| vote.is_evidence) { Basis::Whole } else { latest.basis };
    let outliers = outliers(&votes);
    let split = split(&latest, &votes, &outliers);
    let whole = plan.or(current(&latest));
    let shape = Shape {
        cpus_per_task: whole.cpus_per_task.or(latest
            .job
            .allocation
            .cpus
            .filter(|_| latest.job.node_count() == 1)),
        memory_per_node: plan
            .memory
            .and_then(|need| Some(latest.memory_option(&plan, need, true)?.per_node()))
            .or(whole.memory),
        time: whole.time,
        gpus: latest.total_gpus(&plan),
    };
    GroupAdvice {
        advice,
        shape,
        elapsed: spread(Figures::SECONDS),
        cores: spread(Figures::CORES),
        memory: spread(Figures::MEMORY),
        gpu_utilization: spread(Figures::GPU_UTILIZATION),
        figures: votes.iter().map(|vote| vote.figures).collect(),
        outliers,
        failed,
        split,
    }
}

fn current(case: &Case<'_>) -> Plan {
    Plan {
        gpus: case.request().and_then(|request| Some(request.gpus.as_ref()?.count)),
        cpus_per_task: case.layout.map(|layout| layout.cpus_per_task),
        memory: case.memory_allocated(),
        time: case.job.time_limit(),
    }
}

fn vote(case: &Case<'_>, is_superseded: bool) -> Vote {
    let at_least = Plan {
        gpus: current(case).gpus.map(|count| count.min(case.used_gpus.len() as u32)),
        cpus_per_task: None,
        memory: excess_memory::memory_to_keep(case).filter(|_| case.memory.is_some()),
        time: current(case).time.map(|limit| excess_time::need(case, case.job.elapsed).min(limit)),
    };
    let demand = match case.basis {
        _ if is_superseded => Plan::default(),
        // What it was not seen to do without, it keeps.
        Basis::Whole if case.request().is_some_and(|request| request.default_memory) => {
            case.plan.or(Plan { memory: at_least.memory, ..current(case) })
        }
        Basis::Whole | Basis::PartlyMeasured => case.plan.or(current(case)),
        _ if case.job.hit_a_limit() => case.plan.or(current(case)),
        // Too short or cut short: it needed at least what it had used so far.
        Basis::TooShort | Basis::Unfinished => at_least,
    };
    let figures = Figures {
        seconds: Some(case.job.elapsed.0),
        cores: case.cpu.map(|cpu| cpu.cores),
        memory: case.memory.map(|memory| memory.peak.as_f64()),
        gpu_utilization: Spread::of(case.job.gpus().filter_map(|(_, gpu)| gpu.busy()))
            .map(|spread| spread.median),
    };
    Vote { id: case.job.id, demand, is_evidence: case.can_cut(), figures, hours: case.job.elapsed.hours() }
}

/// The largest demand of each kind, where it differs enough from the latest request.
fn cover<'v>(latest: &Case<'_>, votes: &(impl Iterator<Item = &'v Vote> + Clone)) -> Plan {
    let now = current(latest);
    let has_evidence = votes.clone().any(|vote| vote.is_evidence);
    let most = |part: fn(&Plan) -> Option<f64>| {
        let now = part(&now)?;
        let most = votes.clone().filter_map(|vote| part(&vote.demand)).reduce(f64::max)?;
        Some((now, most))
    };
    let is_cut = |(now, most): &(f64, f64)| has_evidence && latest.is_worthwhile_cut(*now, *most);
    // An earlier run that merely asked for more is no reason to raise anything, so its own use must call for it.
    let used = |figure: Figure| votes.clone().filter_map(|vote| figure(&vote.figures)).fold(0.0, f64::max);
    let mut plan = Plan {
        gpus: most(|plan| plan.gpus.map(f64::from)).filter(is_cut).map(|(_, most)| most as u32),
        cpus_per_task: most(|plan| plan.cpus_per_task.map(f64::from))
            .filter(|pair| {
                is_cut(pair)
                    || (pair.1 > pair.0
                        && used(Figures::CORES)
                            > pair.0 * 0.8 * f64::from(latest.layout.map_or(1, super::layout::Layout::tasks)))
            })
            .map(|(_, most)| most as u32),
        time: most(|plan| plan.time.map(|time| time.0))
            .filter(|pair| is_cut(pair) || (pair.1 > pair.0 && used(Figures::SECONDS) > pair.0 * 0.9))
            .map(|(_, most)| round_time(Seconds(most)).min(latest.limits.time.unwrap_or(Seconds(f64::MAX)))),
        memory: None,
    };
    if let Some((now, most)) = most(|plan| plan.memory.map(Bytes::as_f64)) {
        let spelled = latest
            .memory_option(&plan, Bytes(most as u64), true)
            .map_or(now, |option| option.per_node().as_f64());
        let was_killed = votes
            .clone()
            .any(|vote| !vote.is_evidence && vote.demand.memory.is_some_and(|memory| memory.as_f64() > now));
        let is_raise = most > now && spelled > now && (used(Figures::MEMORY) > now * 0.9 || was_killed);
        // Where cores or GPUs change, the latest run alone must not decide what memory is kept.
        let is_default = latest.request().is_some_and(|request| request.default_memory);
        let follows = is_default && (plan.gpus.is_some() || plan.cpus_per_task.is_some());
        plan.memory =
            ((is_cut(&(now, spelled)) && !is_default) || is_raise || follows).then_some(Bytes(most as u64));
    }
    plan
}

/// Problems are named however few runs had them; the rest must be common, and must agree with the request.
fn group_findings(
    found: BTreeMap<String, (usize, Finding)>,
    total: usize,
    plan: &Plan,
    latest: &Case<'_>,
    votes: &[Vote],
) -> Vec<Finding> {
    let now = current(latest);
    let most = |figure: Figure| votes.iter().filter_map(|vote| figure(&vote.figures)).fold(0.0, f64::max);
    let mut findings: Vec<(usize, Finding)> = Vec::new();
    for (rule, (runs, finding)) in found {
        let overall = match rule.as_str() {
            "excess-memory" => {
                Some(plan.memory.zip(now.memory).filter(|(next, now)| next < now).map(|(_, now)| {
                    format!(
                        "No run used more than {} of its {now} of memory.",
                        Bytes(most(Figures::MEMORY) as u64)
                    )
                }))
            }
            "excess-time" => {
                Some(plan.time.zip(now.time).filter(|(next, now)| next < now).map(|(_, now)| {
                    format!("The longest run took {} of its limit of {now}.", Seconds(most(Figures::SECONDS)))
                }))
            }
            _ => None,
        };
        match overall {
            Some(message) => findings.extend(
                message.map(|message| (total, latest.policy.finding(&rule, finding.severity, message))),
            ),
            None if runs == total && total == 1 => findings.push((runs, finding)),
            None if finding.severity == Severity::Problem || runs * 2 > total => {
                let message =
                    format!("In {runs} of {}; the latest: {}", count(total, "run"), finding.message);
                findings.push((runs, Finding { message, ..finding }));
            }
            None => {}
        }
    }
    findings.sort_by_key(|(runs, finding)| std::cmp::Reverse((finding.severity, *runs)));
    findings.into_iter().map(|(_, finding)| finding).collect()
}

fn outliers(votes: &[Vote]) -> Vec<(JobId, &'static str)> {
    let mut outliers = Vec::new();
    for (figure, name, smallest) in
        [(Figures::MEMORY, "memory", Bytes::mib(100).as_f64()), (Figures::SECONDS, "time", 300.0)]
    {
        let mut values: Vec<(f64, JobId)> =
            votes.iter().filter_map(|vote| Some((figure(&vote.figures)?, vote.id))).collect();
        values.sort_by(|a, b| b.0.total_cmp(&a.0));
        let few = (values.len() as f64 * FEW) as usize;
        // The widest gap among the largest few.
        let gap = |index: usize| values[index - 1].0 / values[index].0.max(smallest / OUTLIER);
        let widest =
            (1..=few).max_by(|&a, &b| gap(a).total_cmp(&gap(b))).filter(|&index| gap(index) >= OUTLIER);
        outliers.extend(values[..widest.unwrap_or(0)].iter().map(|&(_, id)| (id, name)));
    }
    outliers.sort_unstable();
    outliers
}

fn split(latest: &Case<'_>, votes: &[Vote], outliers: &[(JobId, &str)]) -> Option<[Split; 2]> {
    let (array, _) = latest.job.id.array?;
    if outliers.is_empty() || votes.iter().any(|vote| vote.id.submitted() != array) {
        return None;
    }
    let parts = [false, true].map(|stands_out| {
        let members = votes
            .iter()
            .filter(|vote| outliers.binary_search_by_key(&vote.id, |&(id, _)| id).is_ok() == stands_out);
        let mut indices: Vec<u32> = members.clone().filter_map(|vote| Some(vote.id.array?.1)).collect();
        indices.sort_unstable();
        indices.dedup();
        Split {
            indices,
            next_request: next_request::advice(latest, &cover(latest, &members), Vec::new()).next_request,
        }
    });
    (parts[0].next_request != parts[1].next_request).then_some(parts)
}
