mod groups;
mod guards;
mod properties;
mod wording;

use super::{Advice, Policy};
use crate::usage::JobUsage;
use crate::usage::fixtures::inventory;

fn advise(job: &JobUsage) -> Advice {
    super::advise(job, &inventory(), &Policy::default())
}

fn rules(advice: &Advice) -> Vec<&str> {
    advice.findings.iter().map(|finding| finding.rule.as_str()).collect()
}
