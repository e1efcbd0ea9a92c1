use super::prelude::*;
use crate::advice::need::HarmDone;
use crate::advice::sizes::Sizes;
use crate::advice::sketch::Ending;
use crate::advice::threshold::harm::SLOWER;

pub static RULE: Rule = Rule {
    id: RuleId::CutDidHarm,
    detects: "The same work went well before, and with a smaller request it failed, was killed, ran out of \
        time, thrashed or was much slower. The same work is the same script's body with the same arguments.",
    why: "A program can depend on its request in ways that no figure shows, and a change to its input files \
        cannot be seen either.",
    remedy: "Use the next request, which is the one that worked. `rightsize fix --undo` takes back the \
        last change to a script. That cut is not proposed again, unless the same work later goes well with it.",
    thresholds: &[SLOWER],
    yields_to: &[],
    check: Check::Both(check, check_group),
};

fn check(case: &Case<'_>) -> Option<Verdict> {
    let harm = case.harm.filter(|harm| harm.harmed == case.job.id)?;
    Some(Verdict::new(Severity::Problem, f64::INFINITY, message("This run", &harm)))
}

fn check_group(case: &GroupCase<'_>) -> Option<Verdict> {
    let is_still_cut = |harm: &HarmDone| {
        Resource::ALL.into_iter().any(|resource| case.proposal.now.is_below(harm.worked_with, resource))
    };
    let harm = case.harm.filter(is_still_cut)?;
    Some(Verdict::new(Severity::Problem, 0.0, message(&format!("Job {}", harm.harmed), &harm)))
}

fn message(subject: &str, harm: &HarmDone) -> String {
    let what = match harm.ending {
        Ending::OutOfMemory => "was killed for memory".into(),
        Ending::TimedOut => "ran out of time".into(),
        Ending::Thrashed => "had to read its files again and again".into(),
        Ending::Worked => format!("took {:.1} times as long", harm.slowdown),
        Ending::Failed | Ending::Other => "failed".into(),
    };
    format!(
        "{subject} {what} with {}. The same work went well as job {} with {}, so go back to that.",
        in_words(harm.harmed_with),
        harm.worked,
        in_words(harm.worked_with)
    )
}

fn in_words(sizes: Sizes) -> String {
    let parts = [
        sizes.gpus.map(|gpus| count(gpus, "GPU")),
        sizes.cores.map(|cores| count(cores, "core")),
        sizes.memory.map(|memory| format!("{memory} of memory")),
        sizes.time.map(|time| format!("a limit of {time}")),
    ];
    list(parts.into_iter().flatten())
}
