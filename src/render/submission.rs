//! The lines that `sbatch` prints, and what a summary says of `--rightsize-auto`.

use super::page::clean;
use crate::advice::Warning;
use crate::model::{AutoMemory, Bytes, JobState, Resource, Run, Seconds};
use crate::words::count;

fn amount(resource: Resource, number: f64) -> String {
    match resource {
        Resource::Gpus => count(number as u32, "GPU"),
        Resource::Cores => count(number as u32, "core"),
        Resource::Memory => Bytes(number as u64).to_string(),
        Resource::Time => Seconds(number).to_string(),
    }
}

/// `command` is what the user should run to see more.
pub fn hint(warning: Warning, command: &[&str]) -> String {
    let finding = match warning {
        Warning::LikelyKill { resource, asked, job, needed, was_killed } => {
            let (what, verb) = match (resource, was_killed) {
                (Resource::Memory, true) => ("memory", "was killed with"),
                (Resource::Memory, false) => ("memory", "used"),
                (_, true) => ("time", "timed out at"),
                (_, false) => ("time", "took"),
            };
            let [asked, needed] = [asked, needed].map(|number| amount(resource, number));
            format!(
                "this job will probably run out of {what}: it asks for {asked}, and job {job} {verb} {needed}"
            )
        }
        Warning::LargeWaste { resource, asked, enough, runs } => {
            let [asked, enough] = [asked, enough].map(|number| amount(resource, number));
            let of = if resource == Resource::Memory { " of memory" } else { "" };
            format!("this job asks for {asked}{of}, and by {} {enough} would do", count(runs, "earlier run"))
        }
    };
    let words: Vec<String> = command.iter().map(|word| quoted(word)).collect();
    clean(format!("rightsize: {finding}. Run: {}", words.join(" ")))
}

/// Returns a word as a shell must be given it.
fn quoted(word: &str) -> String {
    let is_plain = word.chars().all(|c| c.is_ascii_alphanumeric() || "_+-./".contains(c));
    if is_plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

fn size(auto: AutoMemory, amount: Bytes) -> String {
    format!("{amount}{}", if auto.is_per_cpu { " a core" } else { "" })
}

/// Returns what `--rightsize-auto` did to the run.
pub fn auto_note(job: &Run) -> Option<String> {
    let auto = job.auto?;
    let asked = size(auto, auto.asked);
    if auto.given > auto.asked {
        return Some(format!(
            "--rightsize-auto left the memory alone, since it was raised from {asked} by hand."
        ));
    }
    if !auto.is_cut() {
        if job.restarts > Some(0) && job.state != JobState::Requeued {
            return Some(format!(
                "The job was requeued, and --rightsize-auto gave this run the full {asked} of memory."
            ));
        }
        return Some(format!("--rightsize-auto left the memory at {asked}."));
    }
    let outcome = match (job.ran_out_of_memory(), job.state) {
        (true, JobState::Requeued) => format!(" That was too little, so the job was requeued with {asked}."),
        (true, _) => " That was too little, and the job could not be requeued: submit it again.".into(),
        (false, _) => String::new(),
    };
    Some(format!("--rightsize-auto cut the memory from {asked} to {}.{outcome}", size(auto, auto.given)))
}
